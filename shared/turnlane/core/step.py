"""A step: a model call, a tool call or a piece of the user's code, within a turn."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from turnlane.core.jsonio import Json

StepKind = Literal["model", "tool", "step"]

# The result of a call that has no stand-in. A turn's output has no other mark of such a call.
NOT_RECORDED = "Error: this is a replay, and the recording has no result for this call."


class StepStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    # It was started, and then cut off or overdue before it had a result.
    INTERRUPTED = "interrupted"


@dataclass(slots=True, kw_only=True)
class SavedStep:
    """One run of a step, with what a later attempt needs in order not to run it again. A tool's call is one."""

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
    # See runtime.state_changes.
    changes: Json | None = None
    # See engines.steps.effects. They are committed with the step's end.
    effects: Json | None = None
    # Whether its turn has ended, and put these changes in the session's state.
    committed: bool = False
    # A tool call's, as JSON text.
    arguments: str | None = None
    idempotency_key: str | None = None
    # Set for a call that must not run twice: when its outcome counts as unknown, if it has not ended.
    unknown_at: str | None = None
    # How an unknown outcome was settled: {"happened", "by", ...}.
    resolution: Json | None = None
    # Set for a call that did not run because it needs an approval: staff, user, or decided once it has been.
    held_for: str | None = None
    approval_id: str | None = None
    # A call within another step, and so not in the transcript. Or a step within a call that must finish.
    nested: bool | None = None
    # No stored transcript shows how the call ended.
    hidden: bool | None = None
    # For a hidden call: no turn has completed since it was hidden.
    recent: bool | None = None

    @classmethod
    def read(cls, row: Json) -> "SavedStep":
        fields: Json = row | {"status": StepStatus(row["status"])}
        return cls(**fields)

    @property
    def is_unsettled(self) -> bool:
        """It began and has no result, and nobody has said what became of it."""
        return self.status in (StepStatus.RUNNING, StepStatus.INTERRUPTED) and not self.resolution

    @property
    def outlives_attempt(self) -> bool:
        """It is a `turn.step` within a call that must finish, so it may begin after its attempt has ended."""
        return self.kind == "step" and bool(self.nested)
