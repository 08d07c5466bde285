"""Routes for the inbox: list, read, assign and dismiss."""

from flask import Response
from pydantic import Field

from turnlane.api.audit import audited, audited_read
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes
from turnlane.api.requests import AcrossScopes, Page
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_session_id
from turnlane.core.roles import Role
from turnlane.core.validation import ClosedModel, suggest
from turnlane.features.inbox import reading
from turnlane.features.inbox.changing import change_item
from turnlane.features.inbox.reading import InboxFilter
from turnlane.features.inbox.types import InboxItem
from turnlane.features.installed import inbox_kinds

routes = Routes("inbox", __name__, url_prefix="/v1")


class InboxSearch(AcrossScopes, Page):
    kind: str | None = None
    session_id: str | None = None
    assignee: str | None = Field(default=None, min_length=1, max_length=256)
    unassigned: bool = Field(default=False, description="Only the items that nobody has.")
    dismissed: bool = Field(default=False, description="The dismissed items, in place of the open ones.")


class InboxPatch(ClosedModel):
    assignee: str | None = Field(default=None, pattern=r"\S", max_length=256, description="Null for nobody.")
    unless_assigned: bool = Field(default=False, description="Refuse if somebody else has the item.")
    dismissed: bool = False


@routes.get("/inbox")
@routes.query(InboxSearch)
@routes.returns(list_of(InboxItem))
@audited_read("inbox.listed")
def list_inbox(query: InboxSearch) -> Response:
    """List all that waits for a person, in this scope or in all, the longest wait first."""
    if query.kind is not None and query.kind not in inbox_kinds():
        raise InvalidRequest(
            f"kind is not a kind of item. {suggest(query.kind, inbox_kinds())}", param="kind"
        )
    if query.unassigned and query.assignee:
        raise InvalidRequest("Send assignee or unassigned, not both.", param="unassigned")
    wanted = InboxFilter(
        kind=query.kind,
        session_id=None if query.session_id is None else check_session_id(query.session_id),
        assignee="" if query.unassigned else query.assignee,
        dismissed=query.dismissed,
    )
    return json_response(
        reading.list_inbox(state().backend, query.scopes(caller().owner), wanted, query.page)
    )


@routes.get("/inbox/<inbox_id>")
@routes.returns(InboxItem)
@audited_read("inbox_item.read", "inbox_items")
def get_inbox_item(inbox_id: str) -> Response:
    """Read an item whose cause has not been dealt with."""
    return json_response(reading.get_item(state().backend, caller().owner, inbox_id))


@routes.patch("/inbox/<inbox_id>")
@needs(Role.SUPPORT)
@routes.body(InboxPatch)
@routes.returns(InboxItem)
@audited("inbox_item.changed", "inbox_items")
def patch_inbox_item(inbox_id: str, body: InboxPatch) -> Response:
    """Say who has an item, or dismiss it. Neither changes its cause."""
    changes = body.model_dump(include={"assignee", "dismissed"}, exclude_unset=True)
    return json_response(
        change_item(state().backend, caller().owner, inbox_id, changes, body.unless_assigned)
    )
