"""The clients' methods for approvals, events, schedules and memory."""

from datetime import datetime
from typing import Any, Unpack

from turnlane.client.calls import SubmitOptions, locate, post_once, post_turn, request, segment, session_path
from turnlane.client.exchange import Plan, Server
from turnlane.client.listings import Listing
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.features.approvals.types import Approval, ApprovalStatus
from turnlane.features.memory.types import MemoryEntry
from turnlane.features.schedules.types import Schedule
from turnlane.features.turns.types import Turn


def _locate(server: Server, approval: Approval | str) -> tuple[Server, str]:
    return locate(server, "/v1/approvals", approval, Approval, "An approval id", "approval_id")


def approvals(
    *, status: ApprovalStatus | None = None, session_id: str | None = None, all_scopes: bool = False
) -> Listing[Approval]:
    """List the approvals of this scope, or of all the tenant's, newest first."""
    wanted = {"status": status, "session_id": session_id, "all_scopes": "true" if all_scopes else None}
    return Listing("/v1/approvals", wanted, Approval.model_validate)


def get_approval(server: Server, approval: Approval | str) -> Plan[Approval]:
    """Fetch the approval as it is now."""
    server, path = _locate(server, approval)
    return Approval.model_validate((yield from request(server, "GET", path)))


def decide(
    server: Server,
    approval: Approval | str,
    approve: bool,
    *,
    reason: str | None = None,
    decided_by: str | None = None,
    arguments: Json | None = None,
) -> Plan[Approval]:
    """Approve or deny. Raises `Conflict` if it has been decided otherwise, or has expired."""
    body = {"approve": approve, "reason": reason, "decided_by": decided_by, "arguments": arguments}
    server, path = _locate(server, approval)
    return Approval.model_validate((yield from post_once(server, f"{path}/decision", body, None)))


def send_event(server: Server, session_id: str, event: str, **options: Unpack[SubmitOptions]) -> Plan[Turn]:
    """Tell the agent something that the user never sees. It may reply or stay silent."""
    return post_turn(server, session_id, {"event": event}, options)


def answer(server: Server, session_id: str, value: Any, **options: Unpack[SubmitOptions]) -> Plan[Turn]:
    """Answer the last turn's `question` with a JSON value. Text can also be sent as any other message is."""
    return post_turn(server, session_id, {"resume": value}, options)


def add_schedule(
    server: Server,
    session_id: str,
    event: str,
    *,
    in_seconds: float | None = None,
    at: datetime | None = None,
    cron: str | None = None,
    timezone: str | None = None,
    key: str | None = None,
    unless_user_writes: bool = False,
    agent: str | None = None,
    callback_url: str | None = None,
    metadata: Json | None = None,
    idempotency_key: str | None = None,
) -> Plan[Schedule]:
    """Have the session get `event` later. Give one of `in_seconds`, `at` and `cron`."""
    if at is not None and at.tzinfo is None:
        raise InvalidRequest("at needs a time zone, such as datetime.UTC.", param="at")
    body: Json = {"in_seconds": in_seconds, "at": at and at.isoformat(), "cron": cron, "timezone": timezone}
    body |= {"event": event, "key": key, "unless_user_writes": unless_user_writes}
    body |= {"agent": agent, "callback_url": callback_url, "metadata": metadata}
    answer = yield from post_once(server, session_path(session_id, "/schedules"), body, idempotency_key)
    return Schedule.model_validate(answer)


def schedules(session_id: str) -> Listing[Schedule]:
    """List the session's schedules that are still to fire."""
    return Listing(session_path(session_id, "/schedules"), {}, Schedule.model_validate)


def remove_schedule(server: Server, session_id: str, key: str) -> Plan[None]:
    """Remove the session's schedule with this key. Raises `NotFound` if it has fired already."""
    yield from request(
        server, "DELETE", session_path(session_id, f"/schedules/{segment(key, 'A key', 'key')}")
    )


def _memory_path(key: str) -> str:
    return f"/v1/memory/{segment(key, 'A memory key', 'key')}"


def memory() -> Listing[MemoryEntry]:
    """List this scope's memory, in the order of its keys."""
    return Listing("/v1/memory", {}, MemoryEntry.model_validate)


def get_memory(server: Server, key: str) -> Plan[MemoryEntry]:
    """Fetch one entry of this scope's memory."""
    return MemoryEntry.model_validate((yield from request(server, "GET", _memory_path(key))))


def put_memory(server: Server, key: str, value: Any) -> Plan[MemoryEntry]:
    """Set a key to any JSON value."""
    answer = yield from request(server, "PUT", _memory_path(key), json={"value": value})
    return MemoryEntry.model_validate(answer)


def delete_memory(server: Server, key: str) -> Plan[None]:
    """Remove a key."""
    yield from request(server, "DELETE", _memory_path(key))
