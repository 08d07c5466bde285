"""A session and its messages, as clients see them."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from turnlane.core.jsonio import Json
from turnlane.core.message_schema import Message
from turnlane.core.sent import IsoTime, OptionalIsoTime, Sent


class Session(Sent):
    id: str
    object: Literal["session"] = "session"
    tenant: str
    scope: str
    holds_responses: bool = Field(description="Made for responses with no conversation.")
    agent: str | None = None
    instructions: str | None = None
    state: Json
    metadata: Json
    paused: bool
    busy: bool
    turn_count: int
    expire_after_seconds: float | None = None
    expires_at: OptionalIsoTime = None
    forked_from: Json | None = None
    created_at: IsoTime
    updated_at: IsoTime


class MatchPart(Sent):
    text: str
    matched: bool


class MessageMatch(Sent):
    message_id: str
    turn_id: str = ""
    role: str
    created_at: IsoTime
    text: str = Field(description="The matching words and what is around them, as plain text.")
    parts: list[MatchPart] = Field(description="The same text, divided where matches start and end.")


class FoundSession(Session):
    model_config = ConfigDict(json_schema_extra={"required": [*Session.model_fields]})

    matches: list[MessageMatch] = Field(
        default_factory=list, description="With q, up to three of its matching messages, the newest first."
    )


class Scope(Sent):
    id: str = Field(description="Its name, which is empty for the sessions that have no scope.")
    object: Literal["scope"] = "scope"
    scope: str = Field(description="The same as id.")
    updated_at: OptionalIsoTime = Field(default=None, description="When a session of it was last active.")


class MessageRow(Sent):
    id: str
    turn_id: str
    created_at: datetime
    message: Message
