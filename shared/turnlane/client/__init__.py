"""Clients for Turnlane's HTTP API, and the check of its callbacks. Also built alone, as turnlane-client.

`calls` says what each method sends and `exchange` when to send it again, both without any I/O.
`blocking` and `asynchronous` only carry that out.
"""

from turnlane.client.asynchronous import AsyncClient
from turnlane.client.blocking import Client
from turnlane.client.errors import InvalidCallback, WaitTimeout
from turnlane.client.streams import Event
from turnlane.client.webhooks import Callback, verify_callback
from turnlane.core.errors import (
    ConfigError,
    Conflict,
    Forbidden,
    InvalidRequest,
    NotFound,
    Overloaded,
    TurnlaneError,
    Unauthorized,
    Unavailable,
)
from turnlane.core.messages import Message
from turnlane.core.turn import Usage
from turnlane.features.approvals.types import Approval
from turnlane.features.audit.types import AuditEntry
from turnlane.features.calls.types import Call
from turnlane.features.channels.types import ChannelHealth
from turnlane.features.diagnosis.types import Diagnosis, Finding
from turnlane.features.files.types import File
from turnlane.features.inbox.types import InboxItem
from turnlane.features.memory.types import MemoryEntry
from turnlane.features.rollouts.types import Rollout, RolloutSamples
from turnlane.features.schedules.types import Schedule
from turnlane.features.sessions.types import FoundSession, MessageRow, Scope
from turnlane.features.sessions.types import Session as SessionInfo
from turnlane.features.tasks.types import Task
from turnlane.features.turns.types import Step, Turn, TurnFailed
from turnlane.features.usage.types import Budget, UsageRow

__all__ = [
    "Approval",
    "AsyncClient",
    "AuditEntry",
    "Budget",
    "Call",
    "Callback",
    "ChannelHealth",
    "Client",
    "ConfigError",
    "Conflict",
    "Diagnosis",
    "Event",
    "File",
    "Finding",
    "Forbidden",
    "FoundSession",
    "InboxItem",
    "InvalidCallback",
    "InvalidRequest",
    "MemoryEntry",
    "Message",
    "MessageRow",
    "NotFound",
    "Overloaded",
    "Rollout",
    "RolloutSamples",
    "Schedule",
    "Scope",
    "SessionInfo",
    "Step",
    "Task",
    "Turn",
    "TurnFailed",
    "TurnlaneError",
    "Unauthorized",
    "Unavailable",
    "Usage",
    "UsageRow",
    "WaitTimeout",
    "verify_callback",
]
