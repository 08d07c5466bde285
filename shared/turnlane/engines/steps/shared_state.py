"""`turn.state` while steps overlap.

All steps work on the one state, so two calls that each add 1 to a counter add 2, as they would anywhere else. A step
that ends saves the keys that changed while it ran. It leaves out what a step beside it has done that may run again,
or that change would be made twice. A change belongs to the step that last asked for `turn.state`.
"""

import threading
from dataclasses import dataclass, field
from typing import Any

from turnlane.core.jsonio import Json, copy_json
from turnlane.runtime.state_changes import changes_between

_ABSENT: Any = object()


@dataclass(eq=False)
class Work:
    """One run of a step."""

    key: str
    within: "Work | None"
    may_run_again: bool
    idempotency_key: str
    is_call: bool
    is_saved: bool = False
    before: Json = field(default_factory=dict)
    # The values that other steps have saved while this one ran.
    stored: Json = field(default_factory=dict)
    beside: list["Work"] = field(default_factory=list)
    # The changes that this step has made, in order, each as (key, old value, new value).
    made: list[tuple[str, Any, Any]] = field(default_factory=list)

    def line(self) -> list["Work"]:
        """Return this step, followed by the steps that it is running within."""
        return [self, *(self.within.line() if self.within else ())]

    def must_leave_out(self, other: "Work") -> bool:
        """Whether this step must not save the changes of `other`, which runs beside it and may make them again."""
        return (
            other.may_run_again
            and not other.is_saved
            and other not in self.line()
            and self not in other.line()
        )


class SharedState:
    def __init__(self, value: Json) -> None:
        self.value = value
        self.lock = threading.RLock()
        self._running: list[Work] = []
        self._user: Work | None = None
        # The state as it was when `_user` asked for it.
        self._seen: Json = {}

    def used_by(self, work: Work | None) -> Json:
        """Return the state, and count the changes from now on as those of `work`."""
        if work is not self._user:
            with self.lock:
                self._hand_to(work)
        return self.value

    def begin(self, work: Work) -> None:
        with self.lock:
            work.before, work.beside = self._copy(), list(self._running)
            for other in self._running:
                other.beside.append(work)
            self._running.append(work)

    def end(self, work: Work, *, saved: bool) -> Json | None:
        """End a step, and return the changes to save with it."""
        with self.lock:
            self._hand_to(None)
            self._running.remove(work)
            work.is_saved, beside, work.beside = saved, work.beside, []
            if not saved:
                return None
            after = self._copy()
            for key, old, new in (
                made for other in beside if work.must_leave_out(other) for made in other.made[::-1]
            ):
                if after.get(key, _ABSENT) != work.before.get(key, _ABSENT):
                    after[key] = _undone(after.get(key, _ABSENT), old, new)
                    after = {name: value for name, value in after.items() if value is not _ABSENT}
            changes = changes_between(work.before, after, work.stored)
            for other in self._running:
                other.stored |= {key: after.get(key) for key in changes or ()}
            return changes

    def _hand_to(self, work: Work | None) -> None:
        user = self._user
        if any(each and each.may_run_again for each in (user, work)):
            now = self._copy()
            if user and user.may_run_again:
                pairs = (
                    (key, self._seen.get(key, _ABSENT), now.get(key, _ABSENT)) for key in self._seen | now
                )
                user.made += [(key, old, new) for key, old, new in pairs if old != new]
            self._seen = now
        self._user = work

    def _copy(self) -> Json:
        while True:
            try:
                return dict(copy_json(dict(self.value))) if isinstance(self.value, dict) else {}
            except RecursionError:
                # It cannot be stored, and the end of the turn says so.
                return {}
            except RuntimeError:
                continue  # Another thread changed it meanwhile.


def _undone(current: Any, old: Any, new: Any) -> Any:
    """`current` without the change from `old` to `new`, as far as that can be told apart from later ones."""
    if current == new:
        return old
    if type(current) in (int, float) and type(new) in (int, float):
        return current - new + (old if type(old) in (int, float) else 0)
    if type(current) is not type(new) or not isinstance(new, list | dict):
        return current
    old = old if type(old) is type(new) else type(new)()
    if isinstance(new, list):
        return old + current[len(new) :] if current[: len(new)] == new and new[: len(old)] == old else current
    keys = ((key, *(each.get(key, _ABSENT) for each in (current, old, new))) for key in current | old)
    undone = {
        key: value if was == became else _undone(value, was, became) for key, value, was, became in keys
    }
    return {key: value for key, value in undone.items() if value is not _ABSENT}
