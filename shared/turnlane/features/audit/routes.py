"""The route that lists the audit trail. No route changes it."""

from flask import Response

from turnlane.api.audit import NO_TEXT, not_audited
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes
from turnlane.api.requests import Page, Time
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.pages import Order
from turnlane.core.roles import Role
from turnlane.features.audit.reading import list_entries
from turnlane.features.audit.types import AuditEntry

routes = Routes("audit", __name__, url_prefix="/v1")


class AuditSearch(Page):
    order: Order = "desc"
    session_id: str | None = None
    key_id: str | None = None
    action: str | None = None
    since: Time | None = None


@routes.get("/audit")
@needs(Role.FULL)
@routes.query(AuditSearch)
@routes.returns(list_of(AuditEntry))
@not_audited(NO_TEXT)
def list_audit(query: AuditSearch) -> Response:
    """List what people and keys have done, newest first: in the tenant, or in the scope of Turnlane-Scope."""
    equal = query.model_dump(include={"session_id", "key_id", "action"}, exclude_none=True)
    return json_response(list_entries(state().backend, caller().owner, query.page, equal, query.since))
