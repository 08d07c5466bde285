"""Clients for Turnlane's HTTP API.

`calls` says what each method sends and `exchange` when to send it again, both without any I/O.
`blocking` and `asynchronous` only carry that out.
"""

from turnlane.client.asynchronous import AsyncClient
from turnlane.client.blocking import Client
from turnlane.client.streams import Event
from turnlane.core.turn import Usage
from turnlane.features.sessions.types import MessageRow
from turnlane.features.sessions.types import Session as SessionInfo
from turnlane.features.turns.types import Turn

__all__ = ["AsyncClient", "Client", "Event", "MessageRow", "SessionInfo", "Turn", "Usage"]
