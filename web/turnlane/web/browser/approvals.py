"""The approvals that a browser token may see and decide: those of its session that are the user's."""

from flask import Response

from turnlane.api.inputs import read_body, validate
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.core.jsonio import Json
from turnlane.features.access.browser_tokens import BrowserToken
from turnlane.features.access.browser_views import visible_approval
from turnlane.features.approvals.deciding import Verdict, decide
from turnlane.features.approvals.reading import Reach, get_approval, list_approvals
from turnlane.features.approvals.routes import OwnApprovalSearch, OwnDecision


def reach_of(token: BrowserToken) -> Reach:
    return Reach(token.session.owner, user_of=token.session)


def decide_as_user(token: BrowserToken, approval_id: str, approve: bool, reason: str | None = None) -> Json:
    """Decide an approval for the token's user, and return it with all its fields.

    One that is for staff is not found.
    """
    verdict = Verdict(approve, reason, "user", "browser_token")
    return decide(state().backend, reach_of(token), approval_id, verdict)


def list_own(token: BrowserToken, query: OwnApprovalSearch) -> Response:
    page = list_approvals(state().backend, reach_of(token), query.page, query.status, query.session_id)
    return json_response(page | {"data": [visible_approval(each) for each in page["data"]]})


def get_own(token: BrowserToken, approval_id: str) -> Response:
    return json_response(visible_approval(get_approval(state().backend, reach_of(token), approval_id)))


def decide_own(token: BrowserToken, approval_id: str) -> Response:
    body = validate(OwnDecision, read_body())
    return json_response(visible_approval(decide_as_user(token, approval_id, body.approve, body.reason)))
