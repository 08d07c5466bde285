"""What a step did to the session's state, in a form that can be stored and done again.

Changes are by top-level key: {key: [digest of the old value, new value]}, with no new value for a removal.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

from turnlane.core.jsonio import Json, clean, copy_json, dumps
from turnlane.core.step import SavedStep


def digests(state: Json) -> dict[str, str]:
    return {key: _digest(value) for key, value in list(state.items())}


def changes_since(before: dict[str, str], state: Json) -> Json | None:
    now = dict(state)
    changes: Json = {key: [old] for key, old in before.items() if key not in now}
    for key, value in now.items():
        if _digest(value) != before.get(key):
            # A value that is not JSON fails the turn when it ends, with a message that says so.
            with suppress(ValueError, RuntimeError):
                changes |= clean({key: [before.get(key), value]})
    return changes or None


def apply_changes(state: Json, changes: Json | None, *, keep_newer: bool = False) -> None:
    """With `keep_newer`, a key is changed only if it still has the value that the step found."""
    for key, (old, *new) in (changes or {}).items():
        if keep_newer and old != _digest_at(state, key):
            continue
        if new:
            state[key] = copy_json(new[0])
        else:
            state.pop(key, None)


def without_undone(changes: Json, state: Json) -> Json:
    """`state` once had these changes. Where it has the old value again, somebody has put that back."""
    return {key: change for key, change in changes.items() if change[0] != _digest_at(state, key)}


def in_order_of_ending(steps: Iterable[SavedStep]) -> list[SavedStep]:
    changing = (step for step in steps if step.changes or step.effects)
    return sorted(changing, key=lambda step: step.finished_at or "")


def state_after(state: Json, steps: Iterable[SavedStep]) -> Json | None:
    """For a turn that gives no reply: what its steps did stays done. None if they changed nothing."""
    changed = copy_json(state)
    for step in in_order_of_ending(steps):
        apply_changes(changed, step.changes)
    return None if changed == state else changed


def _digest_at(state: Json, key: str) -> str | None:
    return _digest(state[key]) if key in state else None


def _digest(value: object) -> str:
    try:
        return hashlib.blake2b(dumps(value).encode(errors="replace"), digest_size=12).hexdigest()
    except (TypeError, ValueError, RuntimeError):
        return ""
