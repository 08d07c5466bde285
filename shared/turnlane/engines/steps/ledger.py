"""The steps of one attempt. A step is saved when it starts and when it ends, and a saved one is not run again."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, copy_json
from turnlane.core.step import SavedStep, StepStatus
from turnlane.engines import causes
from turnlane.engines.control import Control
from turnlane.engines.steps.course import Course
from turnlane.engines.steps.effects import Effects
from turnlane.engines.steps.rows import ended
from turnlane.engines.steps.shared_state import SharedState, Work
from turnlane.engines.steps.transcript import Transcript
from turnlane.runtime.state_changes import apply_changes, changes_between, in_order_of_ending, without_undone
from turnlane.tracing.genai import describe_end, step_span

# The step whose code is running. Steps within it are numbered on their own, since all of them are skipped once it has
# been saved.
_inside: ContextVar[tuple["Ledger", Work] | None] = ContextVar("turnlane_step", default=None)


class CutOff(Exception):
    """A step's work was cut off in a way that tells nothing of its outcome, as when a tool's server dies."""

    def __init__(self, message: str, code: str = "tool_unavailable") -> None:
        super().__init__(message)
        # The attempt's error code, if the work is to be tried again.
        self.code = code


class Suspended(Exception):
    """A step stopped to ask a person. Its framework runs it again from its start, once it has the answer."""


class Ledger:
    def __init__(self, run: Control, transcript: Transcript) -> None:
        self._run = run
        self._transcript = transcript
        self.state = SharedState(copy_json(run.attempt.state))
        self.effects = Effects(run, lambda: self.work)
        self.steps: dict[str, SavedStep] = {}
        # The ids of the steps whose changes the state has.
        self.applied: set[str] = set()
        # The ids of the runs of equal steps, by the part of their keys before the number.
        self._equal: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._own: set[str] = set()
        self.course = Course()
        # For each key of the state that a saved step has set: when that step ended.
        self._set_at: dict[str, str] = {}
        # The parent and the work that each key was made from.
        self._sources: dict[str, tuple[str, str]] = {}
        self._lock = self.state.lock
        # Held from reading the transcript to storing it, so that an older one never overwrites a newer.
        self._saving = threading.Lock()
        for step in run.attempt.steps:
            self.note(step)

    @property
    def work(self) -> Work | None:
        """The step that the caller is running within."""
        inside = _inside.get()
        return inside[1] if inside and inside[0] is self else None

    @property
    def parent(self) -> str:
        """The key of the step that the caller is running within, or "" outside any step."""
        return work.key if (work := self.work) else ""

    @property
    def is_within_call_that_must_finish(self) -> bool:
        return (work := self.work) is not None and not all(each.may_run_again for each in work.line())

    def count(self, what: str) -> int:
        """Count one more request for `what`, and return how many this attempt has made before it."""
        return self.course.number(self.key(what, 0))

    def start_over(self) -> None:
        """Number steps from 0 again, because the agent's code is about to ask for the same ones."""
        self.course = Course()

    def key(self, what: str, number: int) -> str:
        key = _key(self._run.attempt.root_id, self.parent, what, number)
        self._sources[key] = self.parent, what
        return key

    def key_in(self, root_id: str, key: str) -> str:
        """The key that the same step has in a turn of another root."""
        parent, what = self._sources[key]
        return _key(root_id, parent and self.key_in(root_id, parent), what, int(key.partition(".")[2]))

    def note(self, step: SavedStep) -> None:
        with self._lock:
            self.steps[step.id] = step
            self._equal[stem(step.key)][step.id] = None

    def earlier(self, key: str) -> SavedStep | None:
        """Return the saved run of this step, if any, once it has ended and its changes to the state are in place."""
        if not (runs := [step for step in self._equal_to(key) if step.key == key]):
            return None
        step = self.when_ended(
            max(runs, key=lambda step: (step.status == StepStatus.COMPLETED, step.started_at))
        )
        if step.status == StepStatus.INTERRUPTED and not (step.finished_at or step.unknown_at):
            # It is about to run again. If its worker was only frozen, its late changes must not count too.
            self.save(ended(step, StepStatus.INTERRUPTED))
        self._restore(step)
        if step.status != StepStatus.COMPLETED:
            # This step may run again. The steps that ran beside it are restored now, since later they would overwrite
            # what it does.
            for other in in_order_of_ending(self._run.attempt.steps):
                if (
                    other.started_at < (step.finished_at or "~")
                    and (other.finished_at or "") > step.started_at
                ):
                    self._restore(other)
        return step

    def unsettled(self, key: str) -> Iterator[SavedStep]:
        """The runs of this step, and of equal ones before it, that may have done their work unseen."""
        for step in self._equal_to(key):
            # One that this attempt is running is not in doubt.
            is_under_way = step.id in self._own and step.status == StepStatus.RUNNING
            is_in_doubt = step.is_unsettled and not is_under_way and _number(step.key) <= _number(key)
            if is_in_doubt and (step := self.when_ended(step)).is_unsettled:
                yield step

    def when_ended(self, step: SavedStep) -> SavedStep:
        """Wait for a step that another attempt is still running."""
        if step.status == StepStatus.RUNNING:
            with self._run.calling_hook():
                step = self._run.hooks.wait_for_step(step)
            if step.root_id == self._run.attempt.root_id:
                self.note(step)
        return step

    def restore_state(self, *, but_own: bool = False, keep_newer: bool = False) -> None:
        """Redo what saved steps did to the state. An agent that starts over redoes its own as it meets them."""
        for step in in_order_of_ending(self._run.attempt.steps):
            if not (but_own and step.agent == self._run.name):
                self._restore(step, keep_newer)

    def take_over(self, hidden: SavedStep, step: SavedStep) -> None:
        """Save another turn's call as `step`. It keeps its id, so it is taken only once."""
        with self._lock:
            before = copy_json(state := self.state.used_by(None))
            apply_changes(state, hidden.changes, keep_newer=True)
            step.changes = changes_between(before, state)
        step.id, step.result, step.error = hidden.id, hidden.result, hidden.error
        step.resolution, step.unknown_at = hidden.resolution, hidden.unknown_at
        self.save(ended(step, hidden.status))

    @contextmanager
    def running(self, step: SavedStep, call: Json | None = None) -> Iterator[None]:
        """Track a step while the block does its work, and save how it ended.

        The block saves the step to begin it, does the work, and sets `result`, and `error` if it failed. From that
        first save on, a crash leaves the step's outcome unknown. Before it, a crash leaves no trace of the step.

        From that save on, a crash leaves the step's outcome unknown. Before, it leaves no trace of the step.
        """
        if step.kind == "step" and self.is_within_call_that_must_finish:
            step.nested = True
        else:
            self._run.check_cancelled()
        key = step.key or ""
        work = Work(key, self.work, not step.unknown_at, step.idempotency_key or key, step.kind == "tool")
        self.state.begin(work)
        effects_before = self.effects.so_far()
        inside = _inside.set((self, work))
        try:
            with step_span(step, self._run.attempt, call=call) as span:
                yield
                describe_end(span, step)
            step.effects = self.effects.take(work, effects_before)
        except BaseException as error:
            self.state.end(work, saved=False)
            cut_short = isinstance(error, EngineError | CutOff | Suspended) or not isinstance(
                error, Exception
            )
            if isinstance(error, Suspended):
                step.unknown_at = None
            else:
                step.error = causes.stored(error, self._run.secrets)
            if step.id in self.steps:
                with suppress(EngineError):
                    self.save(ended(step, StepStatus.INTERRUPTED if cut_short else StepStatus.FAILED))
            raise
        finally:
            _inside.reset(inside)
        # Under one lock, so that the order of the steps' ends is the order of their changes.
        with self._lock:
            step.changes = self.state.end(work, saved=True)
            ended(step, StepStatus.FAILED if step.error else StepStatus.COMPLETED)
        self.save(step)

    @contextmanager
    def as_if_within(self, call: SavedStep) -> Iterator[None]:
        """Run the block as if within `call`, so that a tool's check sees the call's idempotency key."""
        key = call.key or ""
        inside = _inside.set((self, Work(key, None, False, call.idempotency_key or key, True)))
        try:
            yield
        finally:
            _inside.reset(inside)

    @contextmanager
    def as_if_outside(self) -> Iterator[None]:
        inside = _inside.set(None)
        try:
            yield
        finally:
            _inside.reset(inside)

    def save(self, step: SavedStep) -> None:
        with self._lock:
            self.note(step := self._without_secrets(step))
            self._own.add(step.id)
            self.applied.add(step.id)
        try:
            with self._saving, self._run.calling_hook():
                self._run.hooks.save(step, self._run.secrets.hide_in(self._transcript.new()))
        except EngineError:
            # The attempt is over, but the call that this step is within goes on.
            if not step.outlives_attempt:
                raise

    def _without_secrets(self, step: SavedStep) -> SavedStep:
        names = ("arguments", "result", "error", "changes", "effects") if self._run.secrets else ()
        return replace(step, **{name: self._run.secrets.hide_in(getattr(step, name)) for name in names})

    def _equal_to(self, key: str) -> list[SavedStep]:
        with self._lock:
            return [self.steps[step_id] for step_id in self._equal.get(stem(key), ())]

    def _restore(self, step: SavedStep, keep_newer: bool = False) -> None:
        with self._lock:
            if not (step.changes or step.effects) or step.id in self.applied:
                return
            self.applied.add(step.id)
            self.effects.restore(step.effects or {}, keep_newer)
            at = step.finished_at or ""
            changes = {
                key: each for key, each in (step.changes or {}).items() if self._set_at.get(key, "") <= at
            }
            self._set_at |= dict.fromkeys(changes, at)
            if step.committed:
                changes = without_undone(changes, self._run.attempt.state)
            # A turn that failed has committed its steps' changes, and later turns may have built on them.
            of_retried_turn = step.turn_id != self._run.attempt.id
            apply_changes(self.state.used_by(None), changes, keep_newer=keep_newer or of_retried_turn)


def stem(key: str | None) -> str:
    """The part of a key that equal steps of one turn share."""
    return (key or "").partition(".")[0]


def _number(key: str | None) -> int:
    return int((key or "").partition(".")[2])


def _key(root_id: str, parent: str, what: str, number: int) -> str:
    text = ascii((root_id, parent, what))
    return f"{hashlib.blake2b(text.encode(), digest_size=16).hexdigest()}.{number}"
