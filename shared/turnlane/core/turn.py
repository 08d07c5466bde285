"""What every package knows of a turn: its status, its encoded form, its error and its usage."""

import json
from enum import StrEnum
from typing import NamedTuple

from pydantic import Field

from turnlane.core.jsonio import Json
from turnlane.core.sent import Sent


class TurnStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINAL = (TurnStatus.COMPLETED, TurnStatus.FAILED, TurnStatus.CANCELLED)


class EncodedTurn(NamedTuple):
    """A turn in its public form. PostgreSQL writes `text`, and most readers pass it on unparsed."""

    id: str
    status: TurnStatus
    text: str

    @property
    def is_final(self) -> bool:
        return self.status in FINAL

    def to_json(self) -> Json:
        turn: Json = json.loads(self.text)
        return turn


class Problem(Sent):
    message: str
    type: str = ""
    param: str | None = None
    code: str = ""


class Usage(Sent):
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = Field(0, description="Those of input_tokens that came from the provider's cache.")
    reasoning_tokens: int = Field(0, description="Those of output_tokens that the model spent on reasoning.")
