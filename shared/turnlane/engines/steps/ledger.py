"""The steps of one attempt. A step is saved when it starts and when it ends, and a saved one is not run again."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from turnlane.core.errors import EngineError
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.sent import iso
from turnlane.core.step import SavedStep, StepKind, StepStatus
from turnlane.engines import failures
from turnlane.engines.steps.effects import Effects
from turnlane.engines.steps.usage import cost_of
from turnlane.runtime.state_changes import (
    apply_changes,
    changes_since,
    digests,
    in_order_of_ending,
    without_undone,
)
from turnlane.tracing.genai import describe_end, step_span
from turnlane.tracing.spans import Span

if TYPE_CHECKING:
    from turnlane.engines.running import RunningAttempt

_MAX_NAME_LENGTH = 256
# The step whose code is running. Steps within it are numbered apart, since a saved step skips them all.
_inside: ContextVar[tuple["Ledger", str] | None] = ContextVar("turnlane_step", default=None)


class Ledger:
    def __init__(self, run: "RunningAttempt") -> None:
        self._run = run
        self.steps = {step.id: step for step in run.attempt.steps}
        self.effects = Effects(run)
        # Model calls that have begun and not ended.
        self._requests: dict[str, tuple[SavedStep, Span]] = {}
        self._asked: Counter[str] = Counter()
        self._restored: set[str] = set()
        # The parent and the work that each key was made from.
        self._sources: dict[str, tuple[str, str]] = {}
        self._lock = threading.RLock()
        # Held from reading the transcript to storing it, so that an older one never overwrites a newer.
        self._saving = threading.Lock()

    @property
    def parent(self) -> str:
        """The key of the step that the caller is running within, or nothing."""
        inside = _inside.get()
        return inside[1] if inside and inside[0] is self else ""

    def count(self, what: str) -> int:
        """How many times this attempt has asked for `what` before."""
        with self._lock:
            self._asked[name := self.key(what, 0)] += 1
            return self._asked[name] - 1

    def start_over(self) -> None:
        """The agent's code is about to ask for the same steps again."""
        with self._lock:
            self._asked.clear()

    def key(self, what: str, number: int) -> str:
        key = _key(self._run.attempt.root_id, self.parent, what, number)
        self._sources[key] = self.parent, what
        return key

    def key_in(self, root_id: str, key: str) -> str:
        """The key that the same step has in a turn of another root."""
        parent, what = self._sources[key]
        return _key(root_id, parent and self.key_in(root_id, parent), what, int(key.partition(".")[2]))

    def take_over(self, made: Json, name: str, key: str) -> None:
        """Save a replaced turn's tool call as this turn's. It keeps its id, so it is taken only once."""
        step = self._new("tool", name, key)
        step.id, step.result, step.changes = made["id"], made["result"], made["changes"]
        apply_changes(self._run.turn.state, step.changes, keep_newer=True)
        self._save(_ended(step, StepStatus.INTERRUPTED if step.result is None else StepStatus.COMPLETED))

    def earlier(self, key: str) -> SavedStep | None:
        """The latest run of this step, once it has ended. Its changes to the state are then in place."""
        with self._lock:
            runs = [step for step in self.steps.values() if step.key == key]
        if not runs:
            return None
        step = max(runs, key=lambda step: (step.status == StepStatus.COMPLETED, step.started_at))
        if step.status == StepStatus.RUNNING:
            with self._run.calling_hook():
                step = self._run.hooks.wait_for_step(step)
            with self._lock:
                self.steps[step.id] = step
        self._restore(step)
        return step

    def has_unknown_outcome(self, key: str) -> bool:
        """Whether this step, or an equal one before it, may have done its work unseen."""
        name, _, number = key.partition(".")
        with self._lock:
            # One that this attempt is running is not in doubt, and may not even be stored yet.
            own = (self.steps[step_id] for step_id in self._restored)
            under_way = {step.key for step in own if step.status == StepStatus.RUNNING}
        keys = (f"{name}.{each}" for each in range(int(number) + 1))
        runs = (self.earlier(each) for each in keys if each not in under_way)
        return any(step and step.status == StepStatus.INTERRUPTED for step in runs)

    def restore_state(self, *, but_own: bool = False, keep_newer: bool = False) -> None:
        """Redo what saved steps did to the state. An agent that starts over redoes its own as it meets them."""
        for step in in_order_of_ending(self._run.attempt.steps):
            if not (but_own and step.agent == self._run.name):
                self._restore(step, keep_newer)

    @contextmanager
    def running(self, kind: StepKind, name: str, key: str, call: Json | None = None) -> Iterator[SavedStep]:
        """The caller calls `begin`, does the work and sets `result`, and `error` if it failed."""
        run, step = self._run, self._new(kind, name, key)
        run.check_cancelled()
        inside = _inside.set((self, key))
        try:
            before, effects_before = digests(run.turn.state), self.effects.so_far()
            with step_span(step, run.attempt, call=call) as span:
                yield step
                describe_end(span, step)
            step.changes = changes_since(before, run.turn.state)
            step.effects = self.effects.since(effects_before)
        except BaseException as error:
            cut_short = isinstance(error, EngineError) or not isinstance(error, Exception)
            step.error = failures.stored(error)
            if step.id in self.steps:
                with suppress(EngineError):
                    self._save(_ended(step, StepStatus.INTERRUPTED if cut_short else StepStatus.FAILED))
            raise
        finally:
            _inside.reset(inside)
        self._save(_ended(step, StepStatus.FAILED if step.error else StepStatus.COMPLETED))

    def begin(self, step: SavedStep) -> None:
        """From here on, a crash leaves the step's outcome unknown. Before, it leaves no trace of the step."""
        self._save(step)

    def begin_request(self, model: str, provider: str | None = None) -> SavedStep:
        step = self._new("model", model, None)
        self._requests[step.id] = step, step_span(step, self._run.attempt, provider or self._run.agent.engine)
        return step

    def end_request(self, step: SavedStep, usage: Json | None, error: BaseException | None = None) -> None:
        """`usage` is as `token_counts` gives it. A second end of the same request is ignored."""
        _, span = self._requests.pop(step.id, (None, None))
        if span is None:
            return
        step.name = clean_text(step.name[:_MAX_NAME_LENGTH])
        if usage:
            step.usage, step.cost = usage, cost_of(step.name, usage, self._run.agent.prices)
        status = StepStatus.FAILED if error else StepStatus.COMPLETED
        if error and self._run.hooks.cancelled:
            status, error = StepStatus.INTERRUPTED, failures.cancelled()
        step.error = failures.stored(error) if error else None
        describe_end(span, step)
        span.end()
        self._run.hooks.note(_ended(step, status))
        self._run.places.end(step.id, failed=error is not None)
        if not error and self._run.places.is_past_goal:
            # Whatever comes next would act on a reply that nobody is to see.
            self._run.hooks.cancel()
            raise failures.cancelled()

    def end_open_requests(self, error: BaseException | None) -> None:
        for step, _ in list(self._requests.values()):
            self.end_request(step, None, error)

    def _new(self, kind: StepKind, name: str, key: str | None) -> SavedStep:
        return SavedStep(
            id=new_id("step"),
            key=key,
            turn_id=self._run.attempt.id,
            attempt=self._run.attempt.attempt,
            agent=self._run.name,
            kind=kind,
            name=clean_text(name[:_MAX_NAME_LENGTH]),
            started_at=_now(),
        )

    def _save(self, step: SavedStep) -> None:
        step = replace(step)
        with self._lock:
            self.steps[step.id] = step
            self._restored.add(step.id)
        with self._saving, self._run.calling_hook():
            self._run.hooks.save(step, self._run.transcript.new())

    def _restore(self, step: SavedStep, keep_newer: bool = False) -> None:
        with self._lock:
            if (step.changes or step.effects) and step.id not in self._restored:
                self._restored.add(step.id)
                self.effects.restore(step.effects or {}, keep_newer)
                # A turn that failed has committed its steps' changes, and later turns may have built on them.
                of_retried_turn = step.turn_id != self._run.attempt.id
                changes = step.changes or {}
                if step.committed:
                    changes = without_undone(changes, self._run.attempt.state)
                apply_changes(self._run.turn.state, changes, keep_newer=keep_newer or of_retried_turn)


def _key(root_id: str, parent: str, what: str, number: int) -> str:
    text = ascii((root_id, parent, what))
    return f"{hashlib.blake2b(text.encode(), digest_size=16).hexdigest()}.{number}"


def _ended(step: SavedStep, status: StepStatus) -> SavedStep:
    step.status, step.finished_at = status, _now()
    return step


def _now() -> str:
    return iso(datetime.now(UTC)) or ""
