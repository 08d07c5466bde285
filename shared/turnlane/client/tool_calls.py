"""The clients' methods for tool calls."""

from turnlane.client.calls import locate, post_once, request
from turnlane.client.exchange import Plan, Server
from turnlane.client.listings import Listing
from turnlane.features.calls.types import Call, CallStatus


def _locate(server: Server, call: Call | str) -> tuple[Server, str]:
    return locate(server, "/v1/calls", call, Call, "A call id", "call_id")


def every(
    *,
    status: CallStatus | None = None,
    session_id: str | None = None,
    tool: str | None = None,
    all_scopes: bool = False,
) -> Listing[Call]:
    """List the tool calls of this scope, or of all the tenant's, newest first."""
    wanted = {"status": status, "session_id": session_id, "tool": tool}
    return Listing("/v1/calls", wanted | {"all_scopes": "true" if all_scopes else None}, Call.model_validate)


def get(server: Server, call: Call | str) -> Plan[Call]:
    """Fetch the call as it is now."""
    server, path = _locate(server, call)
    return Call.model_validate((yield from request(server, "GET", path)))


def resolve(
    server: Server,
    call: Call | str,
    happened: bool,
    *,
    note: str | None = None,
    resolved_by: str | None = None,
) -> Plan[Call]:
    """Say whether an unknown call took effect. Raises `Conflict` if its outcome is known, or was given otherwise."""
    server, path = _locate(server, call)
    body = {"happened": happened, "note": note, "resolved_by": resolved_by}
    return Call.model_validate((yield from post_once(server, f"{path}/resolution", body, None)))
