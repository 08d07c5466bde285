"""Routes for tool calls: list, read and resolve."""

from flask import Response
from pydantic import Field

from turnlane.api.audit import audited, audited_read
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes
from turnlane.api.requests import AcrossScopes, Page
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.pages import Order
from turnlane.core.roles import Role
from turnlane.core.validation import ClosedModel
from turnlane.features.calls import reading
from turnlane.features.calls.resolving import resolve
from turnlane.features.calls.types import Call, CallStatus, Resolution

routes = Routes("calls", __name__, url_prefix="/v1")


class CallSearch(AcrossScopes, Page):
    order: Order = "desc"
    status: CallStatus | None = None
    session_id: str | None = None
    tool: str | None = None


class NewResolution(ClosedModel):
    happened: bool = Field(description="Whether the call took effect.")
    note: str | None = Field(
        default=None, max_length=4000, description="The agent is told, and may pass it on."
    )
    resolved_by: str | None = Field(
        default=None, min_length=1, max_length=256, description="By default, the API key's id."
    )


@routes.get("/calls")
@routes.query(CallSearch)
@routes.returns(list_of(Call))
@audited_read("calls.listed")
def list_calls(query: CallSearch) -> Response:
    """List the tool calls of this scope or of all, newest first."""
    wanted = query.model_dump(include={"status", "session_id", "tool"})
    return json_response(
        reading.list_calls(state().backend, query.scopes(caller().owner), query.page, **wanted)
    )


@routes.get("/calls/<call_id>")
@routes.returns(Call)
@audited_read("call.read", "steps", staff_only=True)
def get_call(call_id: str) -> Response:
    """Read a tool call."""
    return json_response(reading.get_call(state().backend, caller().owner, call_id))


@routes.post("/calls/<call_id>/resolution")
@needs(Role.SUPPORT)
@routes.body(NewResolution)
@routes.returns(Call)
@audited("call.resolved", "steps")
def resolve_call(call_id: str, body: NewResolution) -> Response:
    """Say whether an unknown call happened, which queues one turn. The same answer again changes nothing."""
    said = Resolution(
        happened=body.happened, by=body.resolved_by or caller().key_id, note=body.note, turn_id=None
    )
    return json_response(resolve(state().backend, caller().owner, call_id, said))
