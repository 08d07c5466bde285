"""A step: a model call, a tool call or a piece of the user's code, within a turn."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from turnlane.core.jsonio import Json

StepKind = Literal["model", "tool", "step"]

# In a replay, the result of a call that has no stand-in. Nothing else in a turn's output marks such a call.
NOT_RECORDED = "Error: this is a replay, and the recording has no result for this call."


class StepStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    # It was started, and then cut off or overdue before it had a result.
    INTERRUPTED = "interrupted"


@dataclass(slots=True, kw_only=True)
class SavedStep:
    """One run of a step, such as a tool call, with what a later attempt needs in order not to run it again."""

    id: str
    # The same whenever the turn or a retry of it asks for the same work. Model calls have none.
    key: str | None
    turn_id: str
    root_id: str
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
    # What the step did to the session's state. See runtime/state_changes.py.
    changes: Json | None = None
    # The step's effects, which are committed with its end. See engines/steps/effects.py.
    effects: Json | None = None
    # Whether its turn has ended, and put these changes in the session's state.
    committed: bool = False
    # A tool call's arguments, as JSON text.
    arguments: str | None = None
    idempotency_key: str | None = None
    # Set for a call that must not run twice: when its outcome counts as unknown, if it has not ended.
    unknown_at: str | None = None
    # How an unknown outcome was settled: {"happened", "by", ...}.
    resolution: Json | None = None
    # Set for a call that was held back. It is "staff" or "user" if it waits for their approval, and "decided" if no
    # new approval was asked for.
    held_for: str | None = None
    approval_id: str | None = None
    # True for a call that is made within another step, and so is not in the transcript. Also true for a `turn.step`
    # within a call that must finish.
    nested: bool | None = None
    # True if no stored transcript shows how the call ended.
    hidden: bool | None = None
    # True for a hidden call if no turn has completed since it was hidden.
    recent: bool | None = None

    @classmethod
    def read(cls, row: Json) -> "SavedStep":
        fields: Json = row | {"status": StepStatus(row["status"])}
        return cls(**fields)

    @property
    def is_unsettled(self) -> bool:
        """Whether the step began and has no result, and nobody has said what became of it."""
        return self.status in (StepStatus.RUNNING, StepStatus.INTERRUPTED) and not self.resolution

    @property
    def outlives_attempt(self) -> bool:
        """Whether this is a `turn.step` within a call that must finish, which may begin after its attempt ended."""
        return self.kind == "step" and bool(self.nested)
