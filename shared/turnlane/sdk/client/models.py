"""What the server sends, typed. Fields from a newer server are kept, and never an error."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import BaseModel, ConfigDict

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.sdk.errors import TurnFailed


class _Model(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class Usage(_Model):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None


class TurnError(_Model):
    message: str
    type: str | None = None
    param: str | None = None
    code: str | None = None


class Turn(_Model):
    id: str
    tenant: str
    scope: str | None = None
    session_id: str
    seq: int
    agent: str | None = None
    status: str
    input: list[Message] | None = None
    output: list[Message] | None = None
    output_text: str | None = None
    merged_into: str | None = None
    skipped: str | None = None
    error: TurnError | None = None
    attempts: int = 0
    worker: str | None = None
    usage: Usage | None = None
    metadata: Json | None = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def is_final(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")

    def reply(self) -> str:
        """The text of a completed turn, "" if it has none. Raises `TurnFailed` for any other turn."""
        if self.status == "completed":
            return self.output_text or ""
        if self.error:
            raise TurnFailed(self.error.message, code=self.error.code, turn=self)
        raise TurnFailed(f"Turn {self.id} is {self.status}.", code=self.status, turn=self)


class SessionInfo(_Model):
    id: str
    tenant: str
    scope: str | None = None
    agent: str | None = None
    instructions: str | None = None
    state: Json
    metadata: Json | None = None
    paused: bool
    busy: bool
    turn_count: int
    expire_after_seconds: float | None = None
    expires_at: datetime | None = None
    forked_from: Json | str | None = None
    created_at: datetime
    updated_at: datetime


class MessageRow(_Model):
    id: str
    turn_id: str | None = None
    created_at: datetime
    message: Message


@dataclass(frozen=True)
class Event:
    """`text` is set on `delta`, `turn` on `status` and `done`, and `row` on `message`. `data` is as sent."""

    type: str
    id: str | None = None
    text: str = ""
    turn: Turn | None = None
    row: MessageRow | None = None
    data: Json = field(default_factory=dict, repr=False)
