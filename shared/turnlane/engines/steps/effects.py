"""What a turn does outside its session's state: to memory, to schedules, and the approvals that it asks for.

Nothing is written while the turn runs. Each effect is "kind:key": [value], or [] for a removal. A step saves those
that were made while it ran, and `commit_effects` in queue/finish.sql commits them.
"""

import threading
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, clean
from turnlane.core.validation import first_problem
from turnlane.engines.steps.memory import Memory
from turnlane.features.schedules.types import FOLLOW_UP_KEY, MAX_SCHEDULES, NewSchedule, too_many_schedules

if TYPE_CHECKING:
    from turnlane.engines.running import RunningAttempt

Kind = Literal["memory", "schedule", "approval"]


class Effects:
    def __init__(self, run: "RunningAttempt") -> None:
        self._run = run
        self._made: Json = {}
        self._saved: Json = {}
        self._memory: Memory | None = None
        self._stored_schedules: Json | None = None
        self.lock = threading.RLock()

    @property
    def memory(self) -> Memory:
        """Read when it is first used, so other agents pay nothing for it."""
        with self.lock:
            if self._memory is None:
                self._memory = Memory(self._run, self)
            return self._memory

    def put(self, kind: Kind, key: str, *value: Any) -> None:
        with self.lock:
            self._made[f"{kind}:{key}"] = list(value)

    def of_kind(self, kind: Kind) -> Json:
        with self.lock:
            return of_kind(self._made, kind)

    def so_far(self, *, final: bool = False) -> Json:
        with self.lock:
            if self._memory is not None:
                self._memory.note_changes(final)
            return dict(self._made)

    def since(self, before: Json) -> Json | None:
        """For a step that ends. Steps overlap, and a schedule that two of them saved could be committed twice."""
        with self.lock:
            new = {
                key: made
                for key, made in self.so_far().items()
                if made is not before.get(key) and made is not self._saved.get(key)
            }
            self._saved |= {key: made for key, made in new.items() if not key.startswith("memory:")}
            return new or None

    def restore(self, saved: Json, keep_newer: bool) -> None:
        with self.lock:
            newer = self.so_far() if keep_newer else {}
            restored = {key: made for key, made in saved.items() if key not in newer}
            self._made |= restored
            self._saved |= {key: made for key, made in restored.items() if not key.startswith("memory:")}
            if self._memory is not None:
                self._memory.apply(of_kind(restored, "memory"))

    def schedule(self, **fields: Any) -> str:
        try:
            new = NewSchedule(**fields)
        except ValidationError as error:
            param, problem = first_problem(error)
            raise InvalidRequest(f"{param or 'A schedule'} {problem}", param=param or None) from None
        stored = clean(new.stored(datetime.now(UTC)))
        with self.lock:
            if self._stored_schedules is None:
                with self._run.calling_hook():
                    self._stored_schedules = self._run.hooks.read("schedule")
            made = dict.fromkeys(self._stored_schedules, True) | self.of_kind("schedule")
            if sum(bool(value) for key, value in made.items() if key != stored["key"]) >= MAX_SCHEDULES:
                raise too_many_schedules()
            self.put("schedule", stored["key"], stored)
        return str(stored["key"])

    def follow_up(self) -> None:
        """After a message only, so a follow-up is never followed up. The agent's own use of the key comes first."""
        wanted = self._run.agent.follow_up
        if (
            wanted
            and self._run.attempt.trigger == "message"
            and FOLLOW_UP_KEY not in self.of_kind("schedule")
        ):
            new = NewSchedule(
                event=wanted.event,
                in_seconds=wanted.after_seconds,
                key=FOLLOW_UP_KEY,
                unless_user_writes=True,
            )
            self.put("schedule", FOLLOW_UP_KEY, clean(new.stored(datetime.now(UTC))))


def of_kind(effects: Json, kind: Kind) -> Json:
    return {name.partition(":")[2]: made for name, made in effects.items() if name.startswith(f"{kind}:")}
