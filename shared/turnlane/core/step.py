"""A step: a model call, a tool call or a piece of the user's code, within a turn."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from turnlane.core.jsonio import Json

StepKind = Literal["model", "tool", "step"]


class StepStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    # The step was started, and its worker stopped before saving a result.
    INTERRUPTED = "interrupted"


@dataclass(slots=True, kw_only=True)
class SavedStep:
    """One run of a step, with what a later attempt needs in order not to run it again."""

    id: str
    # The same whenever the turn or a retry of it asks for the same work. Model calls have none.
    key: str | None
    turn_id: str
    attempt: int
    agent: str
    kind: StepKind
    name: str
    status: StepStatus = StepStatus.RUNNING
    # Times in the format of the SQL function `iso`.
    started_at: str
    finished_at: str | None = None
    usage: Json | None = None
    cost: float | None = None
    error: Json | None = None
    result: Any = None
    # See core.state_changes.
    changes: Json | None = None
    # See engines.steps.effects. None once they have been committed.
    effects: Json | None = None
    # Whether its turn has ended, and put these changes in the session's state.
    committed: bool = False

    @classmethod
    def read(cls, row: Json) -> "SavedStep":
        fields: Json = row | {"status": StepStatus(row["status"])}
        return cls(**fields)
