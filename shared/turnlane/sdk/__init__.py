"""The public Python API. Names load on first use, so an agent that needs only `TurnContext` starts fast."""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnlane.client import AsyncClient as AsyncClient
    from turnlane.client import Client as Client
    from turnlane.client import Event as Event
    from turnlane.client import SessionInfo as SessionInfo
    from turnlane.client.errors import InvalidCallback as InvalidCallback
    from turnlane.client.errors import WaitTimeout as WaitTimeout
    from turnlane.client.webhooks import Callback as Callback
    from turnlane.client.webhooks import verify_callback as verify_callback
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
    from turnlane.features.approvals.types import Approval as Approval
    from turnlane.features.approvals.types import Decision as Decision
    from turnlane.features.audit.types import AuditEntry as AuditEntry
    from turnlane.features.calls.types import Call as Call
    from turnlane.features.channels.types import ChannelHealth as ChannelHealth
    from turnlane.features.diagnosis.types import Diagnosis as Diagnosis
    from turnlane.features.diagnosis.types import Finding as Finding
    from turnlane.features.files.types import File as File
    from turnlane.features.inbox.types import InboxItem as InboxItem
    from turnlane.features.memory.types import MemoryEntry as MemoryEntry
    from turnlane.features.rollouts.types import Rollout as Rollout
    from turnlane.features.rollouts.types import RolloutSamples as RolloutSamples
    from turnlane.features.schedules.types import Schedule as Schedule
    from turnlane.features.sessions.types import FoundSession as FoundSession
    from turnlane.features.sessions.types import MessageRow as MessageRow
    from turnlane.features.sessions.types import Scope as Scope
    from turnlane.features.tasks.types import Task as Task
    from turnlane.features.tasks.types import TaskResult as TaskResult
    from turnlane.features.turns.types import Step as Step
    from turnlane.features.turns.types import Turn as Turn
    from turnlane.features.turns.types import TurnFailed as TurnFailed
    from turnlane.features.usage.types import Budget as Budget
    from turnlane.features.usage.types import UsageRow as UsageRow
    from turnlane.runtime.turn_context import TurnContext as TurnContext
    from turnlane.sdk.harness import AgentHarness as AgentHarness
    from turnlane.sdk.stores.base import Session as Session
    from turnlane.sdk.stores.base import StoreError as StoreError
    from turnlane.sdk.stores.memory import SessionStore as SessionStore


def _read_modules() -> dict[str, str]:
    """Find each public name's module by reading the imports above, which only type checkers run."""
    tree = ast.parse(Path(__file__).read_bytes())
    [block] = (node for node in tree.body if isinstance(node, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


_MODULES = _read_modules()

__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
