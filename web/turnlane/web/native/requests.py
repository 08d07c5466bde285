"""What the native routes accept."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, ConfigDict, Field, WithJsonSchema

from turnlane.core import jsonio
from turnlane.core.agents import OnBusy, Seconds
from turnlane.core.config_file import is_http_url
from turnlane.core.ids import AllScopes, Owner, Scopes
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order, PageRequest
from turnlane.core.triggers import MAX_EVENT_CHARACTERS
from turnlane.core.validation import ClosedModel

MAX_WAIT_SECONDS = 300
MAX_METADATA_BYTES = 64 * 1024


def _small(metadata: Json) -> Json:
    if len(jsonio.dumps(metadata).encode()) > MAX_METADATA_BYTES:
        raise ValueError(f"is larger than {MAX_METADATA_BYTES // 1024} KiB")
    return metadata


def _http_url(url: str) -> str:
    if not is_http_url(url) or not url.isprintable():
        raise ValueError("should be an http:// or https:// URL")
    return url


def _plausible(time: datetime) -> datetime:
    if not 1970 <= time.year <= 9000:
        raise ValueError("should be in the years 1970 to 9000")
    return time


Metadata = Annotated[Json, AfterValidator(_small)]
CallbackUrl = Annotated[str, Field(max_length=2048), AfterValidator(_http_url)]
Time = Annotated[AwareDatetime, Field(strict=False), AfterValidator(_plausible)]
_MESSAGES = {"type": "array", "minItems": 1, "items": {"type": "object", "required": ["role"]}}


class Query(ClosedModel):
    model_config = ConfigDict(strict=False, allow_inf_nan=False)


class Wait(Query):
    wait: float = Field(
        default=0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the turn to end."
    )


class Page(Query):
    limit: int = Field(default=100, ge=1, le=1000)
    after: str | None = Field(
        default=None, description="The next_cursor of the page before, or the id of an item."
    )
    order: Order = "asc"

    @property
    def page(self) -> PageRequest:
        return PageRequest(self.limit, self.after, self.order)


class AcrossScopes(ClosedModel):
    all_scopes: bool = Field(
        default=False, description="Of every scope of the tenant, whatever the header says."
    )

    def scopes(self, owner: Owner) -> Scopes:
        return AllScopes(owner.tenant) if self.all_scopes else owner


class WithResponses(AcrossScopes):
    include_responses: bool | None = Field(
        default=None, description="Also responses with no conversation. By default, as all_scopes."
    )

    @property
    def wants_responses(self) -> bool:
        return self.all_scopes if self.include_responses is None else self.include_responses


class ScopeSearch(Page):
    prefix: str = Field(default="", description="Only scopes whose names start with this.")


class TurnsByStatus(WithResponses, Page):
    status: Literal["queued", "running", "failed"]
    unanswered: bool = Field(
        default=False,
        description="Leave out failed turns that were retried, replaced or sent again, or that a person answered.",
    )
    order: Order = "desc"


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


class Submit(ClosedModel):
    input: Annotated[Any, WithJsonSchema({"anyOf": [{"type": "string"}, _MESSAGES]})] = Field(
        default=None, description="Text, user messages, or results for open tool calls."
    )
    event: str | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_EVENT_CHARACTERS,
        description="In place of input: something that the agent is told, and the user never sees.",
    )
    replaces: str | None = Field(
        default=None,
        description="A turn that leaves the history first, with all later ones. With no input, it is regenerated.",
    )
    agent: str | None = None
    handoff: bool = Field(default=False, description="Move the session to `agent`.")
    on_busy: OnBusy | None = None
    callback_url: CallbackUrl | None = None
    metadata: Metadata | None = None


class Append(ClosedModel):
    messages: Annotated[list[Any], WithJsonSchema(_MESSAGES)]
    as_reply: bool = Field(
        default=False,
        description="The one assistant message is a person's reply. Its text becomes the turn's output_text, "
        "and callback_url defaults to the session's latest, or else its agent's.",
    )
    callback_url: CallbackUrl | None = None
    metadata: Metadata | None = None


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
