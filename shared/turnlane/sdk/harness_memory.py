"""The harness's memory, kept in the process by the same rules as features/memory/changing.sql."""

import threading
from itertools import count

from turnlane.core.jsonio import Json, copy_json
from turnlane.engines.steps.effects import of_kind
from turnlane.runtime.memory_changes import ABSENT, Change, merged


class ScopeMemory:
    def __init__(self) -> None:
        # A test may change this directly, which counts as a write through the API.
        self.values: Json = {}
        self._seen: Json = {}
        # For each key, even a removed one: the logical time at which its newest writer was submitted.
        self._as_of: dict[str, int] = {}
        self._moments = count(1)
        self._lock = threading.Lock()

    def now(self) -> int:
        """Return a logical time that is later than every write so far."""
        with self._lock:
            self._notice_direct_writes()
            return next(self._moments)

    def read(self) -> Json:
        with self._lock:
            return dict(copy_json(self.values))

    def commit(self, effects: Json | None, submitted: int, *, of_step: bool = False) -> bool:
        """Apply the changes to memory among `effects`, for a turn that was submitted at that logical time.

        Returns False, and changes nothing, if the attempt has to run again. A step's changes are always applied.
        """
        changes = {key: Change.read(effect) for key, effect in of_kind(effects or {}, "memory").items()}
        if not changes:
            return True
        with self._lock:
            self._notice_direct_writes()
            # A key that something newer has removed stays removed.
            changes = {
                key: change
                for key, change in changes.items()
                if key in self.values or self._as_of.get(key, 0) <= submitted
            }
            if not of_step and any(
                change.needs_base and change.base != self.values.get(key, ABSENT)
                for key, change in changes.items()
            ):
                return False
            for key, change in changes.items():
                self._apply(key, change, submitted)
            self._seen = copy_json(self.values)
        return True

    def _apply(self, key: str, change: Change, submitted: int) -> None:
        value, is_older = change.value, self._as_of.get(key, 0) > submitted
        if change.is_edit:
            value = merged(self.values.get(key, ABSENT), change.base, value, is_older=is_older)
        elif is_older:
            return
        self._as_of[key] = max(self._as_of.get(key, 0), submitted)
        if value is not ABSENT:
            self.values[key] = copy_json(value)
            return
        self.values.pop(key, None)
        if change.is_edit:
            del self._as_of[key]

    def _notice_direct_writes(self) -> None:
        if self.values != self._seen:
            for key in self.values | self._seen:
                if self.values.get(key, ABSENT) != self._seen.get(key, ABSENT):
                    self._as_of[key] = next(self._moments)
            self._seen = copy_json(self.values)
