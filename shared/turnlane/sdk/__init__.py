"""The public Python API. Names load on first use, so an agent that needs only `TurnContext` starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnlane.core.errors import ConfigError as ConfigError
    from turnlane.core.errors import Conflict as Conflict
    from turnlane.core.errors import Forbidden as Forbidden
    from turnlane.core.errors import HistoryTampered as HistoryTampered
    from turnlane.core.errors import InvalidRequest as InvalidRequest
    from turnlane.core.errors import NotFound as NotFound
    from turnlane.core.errors import Overloaded as Overloaded
    from turnlane.core.errors import RetryLater as RetryLater
    from turnlane.core.errors import TurnlaneError as TurnlaneError
    from turnlane.core.errors import Unauthorized as Unauthorized
    from turnlane.core.errors import Unavailable as Unavailable
    from turnlane.core.messages import Message as Message
    from turnlane.core.turn import MessageRow as MessageRow
    from turnlane.core.turn import Turn as Turn
    from turnlane.core.turn import TurnFailed as TurnFailed
    from turnlane.core.turn_context import TurnContext as TurnContext
    from turnlane.sdk.client import AsyncClient as AsyncClient
    from turnlane.sdk.client import Client as Client
    from turnlane.sdk.client import Event as Event
    from turnlane.sdk.client import SessionInfo as SessionInfo
    from turnlane.sdk.errors import InvalidCallback as InvalidCallback
    from turnlane.sdk.errors import WaitTimeout as WaitTimeout
    from turnlane.sdk.harness import AgentHarness as AgentHarness
    from turnlane.sdk.stores.base import Session as Session
    from turnlane.sdk.stores.base import StoreError as StoreError
    from turnlane.sdk.stores.memory import SessionStore as SessionStore
    from turnlane.sdk.webhooks import Callback as Callback
    from turnlane.sdk.webhooks import verify_callback as verify_callback

_MODULES = {
    "AgentHarness": "turnlane.sdk.harness",
    "AsyncClient": "turnlane.sdk.client",
    "Callback": "turnlane.sdk.webhooks",
    "Client": "turnlane.sdk.client",
    "ConfigError": "turnlane.core.errors",
    "Conflict": "turnlane.core.errors",
    "Event": "turnlane.sdk.client",
    "Forbidden": "turnlane.core.errors",
    "HistoryTampered": "turnlane.core.errors",
    "InvalidCallback": "turnlane.sdk.errors",
    "InvalidRequest": "turnlane.core.errors",
    "Message": "turnlane.core.messages",
    "MessageRow": "turnlane.core.turn",
    "NotFound": "turnlane.core.errors",
    "Overloaded": "turnlane.core.errors",
    "RetryLater": "turnlane.core.errors",
    "Session": "turnlane.sdk.stores.base",
    "SessionInfo": "turnlane.sdk.client",
    "SessionStore": "turnlane.sdk.stores.memory",
    "StoreError": "turnlane.sdk.stores.base",
    "Turn": "turnlane.core.turn",
    "TurnContext": "turnlane.core.turn_context",
    "TurnFailed": "turnlane.core.turn",
    "TurnlaneError": "turnlane.core.errors",
    "Unauthorized": "turnlane.core.errors",
    "Unavailable": "turnlane.core.errors",
    "WaitTimeout": "turnlane.sdk.errors",
    "verify_callback": "turnlane.sdk.webhooks",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
