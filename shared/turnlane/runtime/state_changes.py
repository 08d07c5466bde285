"""What a step did to the session's state, in a form that can be stored and done again.

Changes are by top-level key: {key: [digest of the old value, new value, how]}. A removal has only the digest. `how`
may be missing, and says how to make the same change to a value that has moved on. See `_how`.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from turnlane.core.jsonio import Json, clean, copy_json, dumps
from turnlane.core.step import SavedStep


def changes_between(before: Json, after: Json, stored: Json | None = None) -> Json | None:
    """Return the changes that turn `before` into `after`, or None if there are none.

    `stored` has the values that other steps have saved meanwhile. Their part is left out of `how`, so that a merge
    does not add it again.
    """
    base = before | (stored or {})
    changes: Json = {key: [_digest(old)] for key, old in before.items() if key not in after}
    for key, value in after.items():
        if key not in before or _digest(value) != _digest(before[key]):
            # A value that is not JSON fails the turn when it ends, with a message that says so.
            with suppress(ValueError, RuntimeError):
                changes |= clean({key: [_digest_at(before, key), value, _how(base.get(key), value)]})
    return changes or None


def merge_changes(state: Json, changes: Json | None) -> None:
    """Apply `changes` to `state`, keeping what others have added to a list, an object or a counter meanwhile."""
    for key, (old, *new) in (changes or {}).items():
        if not new:
            state.pop(key, None)
        else:
            how = new[1] if len(new) > 1 and old != _digest_at(state, key) else None
            state[key] = _merged(state.get(key), copy_json(new[0]), how)


def _how(old: Any, new: Any) -> Any:
    """Describe how `old` became `new`, so that the same can be done to another value.

    The result is {key: how} for an object's changed keys, ["append", count], ["add", 1 or -1], "keep", or None for a
    value that replaces the old one.
    """
    if old == new and new is not None:
        return "keep"
    if (
        isinstance(new, dict)
        and isinstance(old := {} if old is None else old, dict)
        and old.keys() <= new.keys()
    ):
        return {key: _how(old.get(key), value) for key, value in new.items() if old.get(key, ...) != value}
    if isinstance(new, list) and isinstance(old := old or [], list) and new[: len(old)] == old:
        return ["append", len(new) - len(old)]
    # Only a difference of 1 counts as an addition. A larger one is as likely to be a new number, such as another
    # order's.
    if type(new) is int and type(old := old or 0) is int and abs(new - old) == 1:
        return ["add", new - old]
    return None


def _merged(current: Any, new: Any, how: Any) -> Any:
    match how, current:
        case dict(), dict():
            return current | {key: _merged(current.get(key), new[key], each) for key, each in how.items()}
        case ["append", count], list():
            return current + new[len(new) - count :]
        case ["add", difference], int():
            return current + difference
        case "keep", _ if current is not None:
            return current
    return new


def apply_changes(state: Json, changes: Json | None, *, keep_newer: bool = False) -> None:
    """Set the changed keys in `state`, with no merging.

    With `keep_newer`, a key is changed only if it still has the value that the step found.
    """
    for key, (old, *new) in (changes or {}).items():
        if keep_newer and old != _digest_at(state, key):
            continue
        if new:
            state[key] = copy_json(new[0])
        else:
            state.pop(key, None)


def without_undone(changes: Json, state: Json) -> Json:
    """Leave out the changes that somebody has undone: `state` once had them, and now has the old value again."""
    return {key: change for key, change in changes.items() if change[0] != _digest_at(state, key)}


def in_order_of_ending(steps: Iterable[SavedStep]) -> list[SavedStep]:
    changing = (step for step in steps if step.changes or step.effects)
    return sorted(changing, key=lambda step: step.finished_at or "")


def state_after(state: Json, steps: Iterable[SavedStep]) -> Json | None:
    """Return the state with the steps' changes merged in, or None if they changed nothing.

    This is what a turn that gives no reply leaves behind, since what its steps did stays done.
    """
    changed = copy_json(state)
    for step in in_order_of_ending(steps):
        merge_changes(changed, step.changes)
    return None if changed == state else changed


def rebase(state: Json, steps: Iterable[SavedStep]) -> None:
    """Rewrite the steps' changes as if they had been made to `state`."""
    for step in in_order_of_ending(steps):
        merge_changes(after := copy_json(state), step.changes)
        step.changes, state = changes_between(state, after), after


def _digest_at(state: Json, key: str) -> str | None:
    return _digest(state[key]) if key in state else None


def _digest(value: object) -> str:
    try:
        return hashlib.blake2b(dumps(value).encode(errors="replace"), digest_size=12).hexdigest()
    except (TypeError, ValueError, RuntimeError):
        return ""
