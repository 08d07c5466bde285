"""The public Python API. Names load on first use, so an agent that needs only `TurnContext` starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnlane.core.approval import Approval as Approval
    from turnlane.core.approval import Decision as Decision
    from turnlane.core.diagnosis import Diagnosis as Diagnosis
    from turnlane.core.diagnosis import Finding as Finding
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
    from turnlane.core.memory import MemoryEntry as MemoryEntry
    from turnlane.core.messages import Message as Message
    from turnlane.core.rollout import Rollout as Rollout
    from turnlane.core.rollout import RolloutSamples as RolloutSamples
    from turnlane.core.schedule import Schedule as Schedule
    from turnlane.core.session import FoundSession as FoundSession
    from turnlane.core.session import MessageRow as MessageRow
    from turnlane.core.session import Scope as Scope
    from turnlane.core.step import Step as Step
    from turnlane.core.turn import Turn as Turn
    from turnlane.core.turn import TurnFailed as TurnFailed
    from turnlane.core.turn_context import TurnContext as TurnContext
    from turnlane.core.usage import Budget as Budget
    from turnlane.core.usage import UsageRow as UsageRow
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

_NAMES = {
    "core.errors": "ConfigError Conflict Forbidden HistoryTampered InvalidRequest NotFound Overloaded "
    "RetryLater TurnlaneError Unauthorized Unavailable",
    "core.approval": "Approval Decision",
    "core.diagnosis": "Diagnosis Finding",
    "core.memory": "MemoryEntry",
    "core.rollout": "Rollout RolloutSamples",
    "core.usage": "Budget UsageRow",
    "core.schedule": "Schedule",
    "core.messages": "Message",
    "core.session": "FoundSession MessageRow Scope",
    "core.step": "Step",
    "core.turn": "Turn TurnFailed",
    "core.turn_context": "TurnContext",
    "sdk.client": "AsyncClient Client Event SessionInfo",
    "sdk.errors": "InvalidCallback WaitTimeout",
    "sdk.harness": "AgentHarness",
    "sdk.stores.base": "Session StoreError",
    "sdk.stores.memory": "SessionStore",
    "sdk.webhooks": "Callback verify_callback",
}
_MODULES = {name: f"turnlane.{module}" for module, names in _NAMES.items() for name in names.split()}

__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
