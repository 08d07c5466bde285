"""What the routes for turns accept."""

from typing import Annotated, Any, Literal

from pydantic import Field

from turnlane.api.requests import CallbackUrl, Metadata, Page, Query, WithResponses
from turnlane.config.agents import OnBusy
from turnlane.core.message_schema import Message, described_as
from turnlane.core.pages import Order
from turnlane.core.triggers import MAX_EVENT_CHARACTERS
from turnlane.core.validation import ClosedModel

MAX_WAIT_SECONDS = 300
_Messages = Annotated[list[Message], Field(min_length=1)]

_SecretName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]
_SecretValue = Annotated[str, Field(min_length=1, max_length=16_384)]


class Wait(Query):
    wait: float = Field(
        default=0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the turn to end."
    )


class TurnsByStatus(WithResponses, Page):
    status: Literal["queued", "running", "failed"]
    unanswered: bool = Field(
        default=False,
        description="Leave out failed turns that were retried, replaced or sent again, or that a person answered.",
    )
    order: Order = "desc"


class Submit(ClosedModel):
    input: Annotated[Any, described_as(str | _Messages)] = Field(
        default=None, description="Text, user messages, or results for open tool calls."
    )
    event: str | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_EVENT_CHARACTERS,
        description="In place of input: something that the agent is told, and the user never sees.",
    )
    resume: Any = Field(
        default=None, description="In place of input: the answer to the last turn's question."
    )
    question_id: str | None = Field(
        default=None,
        min_length=1,
        max_length=256,
        description="The question that this answers. If that is no longer open, the request is refused.",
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
    secrets: dict[_SecretName, _SecretValue] | None = Field(
        default=None,
        max_length=32,
        description="The customer's own tokens, for tools. No route returns them.",
    )


class Append(ClosedModel):
    messages: Annotated[list[Any], described_as(_Messages)]
    as_reply: bool = Field(
        default=False,
        description="The one assistant message is a person's reply. Its text becomes the turn's output_text, "
        "and callback_url defaults to the session's latest, or else its agent's.",
    )
    callback_url: CallbackUrl | None = None
    metadata: Metadata | None = None
