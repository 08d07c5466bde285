"""What nodes do to `turn.state`, memory and schedules outside any step. A finished node will not do it again."""

from turnlane.core.jsonio import Json, copy_json
from turnlane.engines.frameworks.langgraph.state import KEY
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.rows import time_in
from turnlane.runtime.state_changes import apply_changes, changes_between, state_after


def doings(run: RunningAttempt) -> Json | None:
    """Return the changes and effects that no step has saved, as an entry for the journal, or None if there are none."""
    state, changes = run.ledger.state.value, None
    if isinstance(state, dict) and state != run.attempt.state:
        by_steps = state_after(run.attempt.state, list(run.ledger.steps.values()))
        changes = changes_between(run.attempt.state if by_steps is None else by_steps, dict(state))
    changes = {key: change for key, change in (changes or {}).items() if key != KEY}
    effects = copy_json(run.ledger.effects.uncommitted())
    return {"state": changes, "effects": effects, "at": time_in(0)} if changes or effects else None


def redo(run: RunningAttempt, did: Json) -> None:
    """Make the changes and effects in `did` again.

    A key that a later step has changed is skipped, since that step built on them and has stored the outcome.
    """
    later = [step for step in run.ledger.steps.values() if (step.finished_at or "") > did["at"]]
    changed = {key for step in later for key in step.changes or ()}
    committed = {key for step in later for key in step.effects or ()}
    apply_changes(run.turn.state, {key: each for key, each in did["state"].items() if key not in changed})
    run.ledger.effects.resume({key: each for key, each in did["effects"].items() if key not in committed})
