"""What a turn does outside its session's state: to memory and schedules, and asking for approvals or a person.

Each effect is "kind:key": [value], or [] for a removal. Those of memory are as in runtime/memory_changes.py. Those
that a step makes are committed with its end, and the rest when the turn completes, by `commit_effects` in
queue/finish.sql.
"""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, cast

from pydantic import ValidationError

from turnlane.core.doubts import Doubt
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, clean, clean_text
from turnlane.core.validation import first_problem
from turnlane.engines.control import Control
from turnlane.engines.steps.memory import Memory
from turnlane.engines.steps.shared_state import Work
from turnlane.features.handovers.types import check_reason
from turnlane.features.schedules.types import FOLLOW_UP_KEY, MAX_SCHEDULES, NewSchedule, too_many_schedules
from turnlane.runtime.memory_changes import Change

Kind = Literal["memory", "schedule", "approval", "handover", "file", "task", "doubt"]


class Effects:
    def __init__(self, run: Control, current: Callable[[], Work | None]) -> None:
        self._run = run
        self._current = current
        # For each effect, the steps that have made it since it was last committed.
        self._makers: dict[str, list[Work | None]] = {}
        self._made: Json = {}
        self._saved: Json = {}
        self._memory: Memory | None = None
        self._stored_schedules: Json | None = None
        self.lock = threading.RLock()

    @property
    def memory(self) -> Memory:
        """The scope's memory. It is read when it is first used, so an agent that does not use it pays nothing."""
        with self.lock:
            if self._memory is None:
                self._memory = Memory(self._run, self.lock, partial(self.put, "memory"), self._current)
            return self._memory

    def put(self, kind: Kind, key: str, *value: Any) -> None:
        with self.lock:
            self._made[f"{kind}:{key}"] = list(value)
            self._makers.setdefault(f"{kind}:{key}", []).append(self._current())

    def of_kind(self, kind: Kind) -> Json:
        with self.lock:
            return of_kind(self._made, kind)

    def so_far(self, *, final: bool = False) -> Json:
        with self.lock:
            if self._memory is not None:
                self._memory.note_changes(final)
                if self._memory.has_read_lost_key:
                    self.doubt("memory")
            return dict(self._made)

    def take(self, work: Work, before: Json) -> Json | None:
        """Take the effects that a step is to commit as it ends.

        `before` are those that were there when it began. A key that only a step beside it has changed is left for
        that step to commit.
        """
        with self.lock:
            new = {
                key: made
                for key, made in self.uncommitted().items()
                if made is not before.get(key) and _belongs_to(work, self._makers[key])
            }
            self._mark_saved(new)
            if self._memory is not None:
                self._memory.committed(of_kind(new, "memory"))
            return new or None

    def uncommitted(self, *, final: bool = False) -> Json:
        with self.lock:
            return {
                key: made
                for key, made in self.so_far(final=final).items()
                if made is not self._saved.get(key)
            }

    def restore(self, saved: Json, keep_newer: bool) -> None:
        """Put back the effects that a saved step has committed.

        They replace whatever the agent's code has done to the same keys on its way to that step, unless `keep_newer`
        is set.
        """
        with self.lock:
            newer = self.so_far() if keep_newer else {}
            restored = {key: made for key, made in saved.items() if key not in newer}
            self._made |= restored
            self._mark_saved(restored)
            if self._memory is not None and (keys := of_kind(restored, "memory")):
                self._memory.reload(keys)

    def resume(self, uncommitted: Json) -> None:
        """Make again the effects that an earlier attempt left uncommitted, in code that will not run again."""
        with self.lock:
            for name, made in uncommitted.items():
                kind, _, key = name.partition(":")
                if kind == "memory":
                    self.memory.resume(key, Change.read(made))
                else:
                    self.put(cast(Kind, kind), key, *made)

    def schedule(self, **fields: Any) -> str:
        try:
            new = NewSchedule(**fields)
        except ValidationError as error:
            param, problem = first_problem(error)
            raise InvalidRequest(f"{param or 'A schedule'} {problem}", param=param or None) from None
        stored = clean(new.stored(datetime.now(UTC)))
        # A call is not made again when its turn is replaced, so its schedule has to outlive that turn.
        stored["of_call"] = any(each.is_call for each in work.line()) if (work := self._current()) else False
        with self.lock:
            if self._stored_schedules is None:
                with self._run.calling_hook():
                    self._stored_schedules = self._run.hooks.read("schedule")
            made = dict.fromkeys(self._stored_schedules, True) | self.of_kind("schedule")
            if sum(bool(value) for key, value in made.items() if key != stored["key"]) >= MAX_SCHEDULES:
                raise too_many_schedules()
            self.put("schedule", stored["key"], stored)
        return str(stored["key"])

    def doubt(self, doubt: Doubt) -> None:
        if f"doubt:{doubt}" not in self._made:
            self.put("doubt", doubt, True)

    def hand_over(self, reason: str) -> None:
        if self._run.attempt.unstored:
            raise InvalidRequest(
                "This conversation is not stored, so no member of staff can take it over.", code="not_stored"
            )
        self.put("handover", "", clean_text(check_reason(reason)))

    @property
    def hands_over(self) -> bool:
        return bool(self.of_kind("handover"))

    def follow_up(self) -> None:
        """Schedule the agent's `follow_up`, unless its own code has used that schedule's key.

        Only a turn for a message gets one, so a follow-up is never followed up.
        """
        wanted = self._run.agent.follow_up
        if (
            wanted
            and not self.hands_over
            and self._run.attempt.trigger == "message"
            and not self._run.attempt.depth
            and FOLLOW_UP_KEY not in self.of_kind("schedule")
        ):
            new = NewSchedule(
                event=wanted.event,
                in_seconds=wanted.after_seconds,
                key=FOLLOW_UP_KEY,
                unless_user_writes=True,
            )
            self.put("schedule", FOLLOW_UP_KEY, clean(new.stored(datetime.now(UTC))))

    def _mark_saved(self, effects: Json) -> None:
        self._saved |= effects
        for key in effects:
            self._makers.pop(key, None)


def _belongs_to(work: Work, makers: list[Work | None]) -> bool:
    """Whether `work` is to commit an effect that these steps have made.

    One that it shares with a step that may run again is left to that step, or it would be made twice.
    """
    if (last := makers[-1]) is None or work in last.line():
        return True
    steps = [maker for maker in makers if maker]
    return any(work in step.line() for step in steps) and not any(map(work.must_leave_out, steps))


def of_kind(effects: Json, kind: Kind) -> Json:
    return {name.partition(":")[2]: made for name, made in effects.items() if name.startswith(f"{kind}:")}
