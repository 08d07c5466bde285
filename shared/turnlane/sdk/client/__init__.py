"""Clients for Turnlane's HTTP API.

`calls` says what each method sends and `exchange` when to send it again, both without any I/O.
`blocking` and `asynchronous` only carry that out.
"""

from turnlane.core.session import MessageRow
from turnlane.core.session import Session as SessionInfo
from turnlane.core.turn import Problem as TurnError
from turnlane.core.turn import Turn, Usage
from turnlane.sdk.client.asynchronous import AsyncClient
from turnlane.sdk.client.blocking import Client
from turnlane.sdk.client.streams import Event

__all__ = ["AsyncClient", "Client", "Event", "MessageRow", "SessionInfo", "Turn", "TurnError", "Usage"]
