"""What the server sends, typed. Fields from a newer server are kept, and never an error."""

from dataclasses import dataclass, field
from datetime import datetime

from turnlane.core.jsonio import Json
from turnlane.core.turn import MessageRow, Sent, Turn


class SessionInfo(Sent):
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


@dataclass(frozen=True)
class Event:
    """`text` is set on `delta`, `turn` on `status` and `done`, and `row` on `message`. `data` is as sent."""

    type: str
    id: str | None = None
    text: str = ""
    turn: Turn | None = None
    row: MessageRow | None = None
    data: Json = field(default_factory=dict, repr=False)
