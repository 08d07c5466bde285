"""Routes for approvals: list, read and decide."""

from flask import Response
from pydantic import Field

from turnlane.api.audit import audited, audited_read
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes
from turnlane.api.requests import AcrossScopes, Page
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order
from turnlane.core.roles import Role
from turnlane.core.validation import ClosedModel
from turnlane.features.approvals import deciding, reading
from turnlane.features.approvals.deciding import Verdict
from turnlane.features.approvals.reading import Reach
from turnlane.features.approvals.types import Approval, ApprovalStatus

routes = Routes("approvals", __name__, url_prefix="/v1")


class OwnApprovalSearch(Page):
    order: Order = "desc"
    status: ApprovalStatus | None = None
    session_id: str | None = None


class ApprovalSearch(AcrossScopes, OwnApprovalSearch):
    pass


class OwnDecision(ClosedModel):
    approve: bool
    reason: str | None = Field(
        default=None, max_length=4000, description="The agent is told, and may pass it on."
    )


class Decision(OwnDecision):
    arguments: Json | None = Field(
        default=None, description="Approve the call with these in place of its own."
    )
    decided_by: str | None = Field(
        default=None, min_length=1, max_length=256, description="Who decided. By default, the API key's id."
    )


@routes.get("/approvals")
@routes.query(ApprovalSearch)
@routes.returns(list_of(Approval))
@audited_read("approvals.listed")
def list_approvals(query: ApprovalSearch) -> Response:
    """List the approvals of this scope or of all, newest first."""
    reach = Reach(query.scopes(caller().owner))
    return json_response(
        reading.list_approvals(state().backend, reach, query.page, query.status, query.session_id)
    )


@routes.get("/approvals/<approval_id>")
@routes.returns(Approval)
@audited_read("approval.read", "approvals", staff_only=True)
def get_approval(approval_id: str) -> Response:
    """Read an approval."""
    return json_response(reading.get_approval(state().backend, Reach(caller().owner), approval_id))


@routes.post("/approvals/<approval_id>/decision")
@needs(Role.SUPPORT)
@routes.body(Decision)
@routes.returns(Approval)
@audited(lambda body, **_: "approval.approved" if body.approve else "approval.denied", "approvals")
def decide_approval(approval_id: str, body: Decision) -> Response:
    """Approve or deny a call, which queues one turn. The same decision again changes nothing."""
    key_id = caller().key_id
    verdict = Verdict(body.approve, body.reason, body.decided_by or key_id, key_id, body.arguments)
    return json_response(deciding.decide(state().backend, Reach(caller().owner), approval_id, verdict))
