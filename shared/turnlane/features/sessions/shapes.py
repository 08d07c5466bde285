"""What the routes for sessions accept and return."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

from turnlane.api.requests import Metadata, Page, Time, WithResponses
from turnlane.config.agents import Seconds
from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order
from turnlane.core.validation import ClosedModel


class ScopeSearch(Page):
    prefix: str = Field(default="", description="Only scopes whose names start with this.")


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


class SessionPatch(ClosedModel):
    """Each field that is given replaces the stored one."""

    state: Json = Field(default_factory=dict)
    metadata: Metadata = Field(default_factory=dict)
    paused: bool = False
    instructions: str | None = None
    expires_at: Time | None = None
    expire_after_seconds: Seconds | None = None


class Fork(ClosedModel):
    id: str | None = Field(default=None, description="The new session's id. One is made if this is absent.")
    turn_id: str | None = Field(
        default=None, description="The last turn to copy. By default, all that have ended."
    )


class ErasedScope(BaseModel):
    scope: str
    deleted: bool
    sessions: int
