"""Beginning and ending a step's row."""

from datetime import UTC, datetime, timedelta

from turnlane.core.ids import new_id
from turnlane.core.jsonio import clean_text
from turnlane.core.sent import iso
from turnlane.core.step import SavedStep, StepKind, StepStatus
from turnlane.engines.control import Control

_MAX_NAME_LENGTH = 256


def new_step(run: Control, kind: StepKind, name: str, key: str | None) -> SavedStep:
    return SavedStep(
        id=new_id("step"),
        key=key,
        turn_id=run.attempt.id,
        root_id=run.attempt.root_id,
        attempt=run.attempt.attempt,
        agent=run.name,
        kind=kind,
        name=clean_text(name[:_MAX_NAME_LENGTH]),
        started_at=time_in(0),
    )


def ended(step: SavedStep, status: StepStatus) -> SavedStep:
    # A model's name may have been replaced by the one that its server gave.
    step.name = clean_text(step.name[:_MAX_NAME_LENGTH])
    step.status, step.finished_at = status, time_in(0)
    return step


def time_in(seconds: float) -> str:
    return iso(datetime.now(UTC) + timedelta(seconds=seconds)) or ""
