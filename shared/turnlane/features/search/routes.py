"""The route that lists and searches sessions. It joins the other routes of sessions, and shares their tag."""

from typing import Annotated, Literal

from flask import Response
from pydantic import BeforeValidator, Field, WithJsonSchema

from turnlane.api.audit import audited_read
from turnlane.api.caller import caller
from turnlane.api.requests import Page, Time, WithResponses
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order
from turnlane.features.search import listing
from turnlane.features.search.listing import SessionFilter
from turnlane.features.sessions.routes import routes
from turnlane.features.sessions.types import FoundSession


class SessionSearch(WithResponses, Page):
    order: Order = "desc"
    sort: Literal["created_at", "updated_at"] = "created_at"
    q: str | None = Field(default=None, max_length=256, description="Words that one message must hold.")
    agent: str | None = None
    metadata: Annotated[
        Json | None,
        BeforeValidator(lambda text: jsonio.parse(text, "metadata")),
        WithJsonSchema({"type": "string", "description": "A JSON object that the metadata must contain."}),
    ] = None
    id_prefix: str | None = None
    id_contains: str | None = None
    created_after: Time | None = None
    created_before: Time | None = None
    updated_after: Time | None = None
    updated_before: Time | None = None


@routes.get("/sessions")
@routes.query(SessionSearch)
@routes.returns(list_of(FoundSession, "Session"))
@audited_read(lambda query: "sessions.searched" if query.q else "sessions.listed")
def list_sessions(query: SessionSearch) -> Response:
    """List or search the sessions of this scope or of all, newest first."""
    given = {name: getattr(query, name) for name in SessionFilter.__dataclass_fields__}
    given["include_responses"] = query.wants_responses
    wanted = SessionFilter(**given)
    return json_response(
        listing.list_sessions(state().backend, query.scopes(caller().owner), wanted, query.page)
    )
