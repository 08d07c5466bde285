"""A session and its messages, as clients see them."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.sent import IsoTime, Sent


class Session(Sent):
    id: str
    object: Literal["session"] = "session"
    tenant: str
    scope: str = ""
    agent: str | None = None
    instructions: str | None = None
    state: Json
    metadata: Json = Field(default_factory=dict)
    paused: bool
    busy: bool
    turn_count: int
    expire_after_seconds: float | None = None
    expires_at: IsoTime | None = None
    forked_from: Json | None = None
    created_at: IsoTime
    updated_at: IsoTime


class MessageRow(Sent):
    id: str
    turn_id: str = ""
    created_at: datetime
    message: Message
