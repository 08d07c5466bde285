"""Routes for approvals: list, read and decide."""

from flask import Response
from pydantic import Field

from turnlane.core.approval import Approval, ApprovalStatus
from turnlane.core.pages import Order
from turnlane.core.validation import ClosedModel
from turnlane.features import approvals
from turnlane.features.access import Role
from turnlane.features.approvals import Reach, Verdict
from turnlane.web.auth import caller, needs
from turnlane.web.inputs import Routes
from turnlane.web.native.requests import AcrossScopes, Page
from turnlane.web.native.shapes import list_of
from turnlane.web.responses import json_response
from turnlane.web.state import state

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
    decided_by: str | None = Field(
        default=None, min_length=1, max_length=256, description="Who decided. By default, the API key's id."
    )


@routes.get("/approvals")
@routes.query(ApprovalSearch)
@routes.returns(list_of(Approval))
def list_approvals(query: ApprovalSearch) -> Response:
    """List the approvals of this scope or of all, newest first."""
    reach = Reach(query.scopes(caller().owner))
    return json_response(
        approvals.list_approvals(state().backend, reach, query.page, query.status, query.session_id)
    )


@routes.get("/approvals/<approval_id>")
@routes.returns(Approval)
def get_approval(approval_id: str) -> Response:
    """Read an approval."""
    return json_response(approvals.get_approval(state().backend, Reach(caller().owner), approval_id))


@routes.post("/approvals/<approval_id>/decision")
@needs(Role.SUPPORT)
@routes.body(Decision)
@routes.returns(Approval)
def decide_approval(approval_id: str, body: Decision) -> Response:
    """Approve or deny a call, which queues one turn. The same decision again changes nothing."""
    key_id = caller().key_id
    verdict = Verdict(body.approve, body.reason, body.decided_by or key_id, key_id)
    return json_response(approvals.decide(state().backend, Reach(caller().owner), approval_id, verdict))
