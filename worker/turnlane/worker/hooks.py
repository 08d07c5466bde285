"""What an engine can do while it runs on a worker: stream text, save steps and wait for its rate."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from turnlane.bus.connection import Command
from turnlane.bus.live_text import TextWriter
from turnlane.bus.signals import Signal, publish
from turnlane.core.errors import Unavailable
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep, StepStatus
from turnlane.features.installed import effect_readers
from turnlane.queue import workers
from turnlane.queue.claim import Claim, LeaseLost
from turnlane.queue.persisting import Refused
from turnlane.queue.progress import count_kept, put_together
from turnlane.queue.steps import read_step, save_steps, settle_call
from turnlane.runtime.attempt import AttemptHooks
from turnlane.runtime.events import Restart, Text
from turnlane.worker.context import WorkerContext

# A turn waits this long in its slot for the agent's rate. For longer it goes back to the queue.
_RATE_PATIENCE_SECONDS = 1.0
_STEP_POLL_SECONDS = 0.25
_READ_PATIENCE_SECONDS = 10


class WorkerHooks(AttemptHooks):
    def __init__(self, worker: WorkerContext, claim: Claim) -> None:
        super().__init__()
        self._worker = worker
        self._claim = claim
        self._text: TextWriter | None = None
        self._closed = False
        self._live = not claim.priority
        # Held while progress is being saved, so that a deadline sees all of it or prevents the save.
        self.progress_lock = threading.RLock()
        self.progress = claim.progress
        self.has_steps = bool(claim.steps)
        self._has_progress = False
        # Model calls that have ended. They are stored with the next write.
        self.unsaved: list[SavedStep] = []
        # The arguments of `keep_draft` that have not been stored yet.
        self._drafted: list[tuple[int, list[Json]]] = []
        # What the turn must wait for, once `may_spend` has said no.
        self.held_for: str | None = None

    def emit(self, event: Text | Restart) -> None:
        if isinstance(event, Restart):
            if self._text:
                self._text.start_part()
            return
        if self._text is None and self._live and not self._closed:
            backend = self._worker.backend
            self._text = TextWriter(backend.outbox, backend.channel, self._signal(), self._claim.attempt)
            self.on_cancel(self._text.close)
        if self._text:
            self._text.write(event.text)

    def note(self, step: SavedStep) -> None:
        self.unsaved.append(step)

    def keep_draft(self, kept: int, entries: list[Json]) -> None:
        self._drafted.append((kept, entries))

    def save_draft(self) -> None:
        """Store the draft of an attempt that ends unfinished. If that is refused, the next attempt starts over."""
        if self._drafted:
            with self.progress_lock, suppress(Refused):
                self._store([], None)
            self._drafted.clear()

    def save(self, step: SavedStep, progress: list[Message]) -> None:
        running, begins = self._worker.running_calls, step.status == StepStatus.RUNNING
        if begins and step.unknown_at:
            running[step.id] = datetime.fromisoformat(step.unknown_at).timestamp()
        try:
            self._save(step, progress)
        except BaseException:
            running.pop(step.id, None)
            raise
        if not begins:
            running.pop(step.id, None)

    def _save(self, step: SavedStep, progress: list[Message]) -> None:
        with self.progress_lock:
            try:
                if not self._store([step], progress):
                    raise LeaseLost
            except Refused:
                # Left running, it would be waited for by every retry for as long as this worker lives.
                lost = replace(step, status=StepStatus.INTERRUPTED, result=None, changes=None, effects=None)
                self._drafted.clear()
                if step.finished_at:
                    self._store([lost], None)
                raise
            changed, self.progress, self.has_steps = len(progress) != len(self.progress), progress, True
        if changed and self._live:
            backend = self._worker.backend
            backend.outbox.send([publish(backend.channel, self._signal())])

    def save_unsaved(self) -> None:
        """Store the model calls that are not stored yet. Their tokens count even if the fence has moved."""
        if self.unsaved:
            with self.progress_lock:
                self._store([], None)

    def wait_for_step(self, step: SavedStep) -> SavedStep:
        worker, cancelled = self._worker, self._cancel_event()
        while True:
            step = worker.persist(partial(read_step, worker.db, self._claim.session_pk, step))
            # After an outage of PostgreSQL every worker looks dead, until it has had time for a heartbeat.
            in_doubt = step.finished_at is None and not worker.may_take_over
            if step.status != StepStatus.RUNNING and not in_doubt:
                return step
            if cancelled.wait(_STEP_POLL_SECONDS):
                raise LeaseLost

    def settle(self, step: SavedStep) -> SavedStep:
        def write() -> SavedStep:
            with self._worker.db.connect() as db:
                return settle_call(db, self._claim.session_pk, step)

        return self._worker.persist(write)

    def before_request(self) -> None:
        self._book(patience=math.inf, newcomer=False)

    def may_spend(self) -> bool:
        worker, claim = self._worker, self._claim
        if claim.allowance is None:
            return True
        self.save_unsaved()
        allowance = worker.persist(partial(worker.db.call, "allowance_of", tenant=claim.tenant))
        reason = allowance and allowance["waiting_for"]
        self.held_for = reason or self.held_for
        return not reason

    def read(self, kind: str) -> Json:
        """Read what one kind of effect has stored. Only a short outage is waited out, as this may block a loop."""
        give_up_at = time.monotonic() + _READ_PATIENCE_SECONDS
        while True:
            try:
                with self._worker.db.connect() as db:
                    return effect_readers()[kind](db, self._claim)
            except Unavailable:
                if time.monotonic() > give_up_at:
                    raise
            time.sleep(_STEP_POLL_SECONDS)

    def book_first_request(self) -> float | None:
        """None if the engine may start. Otherwise the seconds until the turn should ask again."""
        return self._book(_RATE_PATIENCE_SECONDS, newcomer=self._claim.waited_for != "rate_limit")

    def announce_start(self) -> None:
        """Tell streams that the turn is running, unless it has ended by the time that the signal would be sent."""
        if self._live:
            self._worker.backend.outbox.send_soon(lambda: [] if self._closed else self._status_commands())

    def announce_requeued(self) -> None:
        if self._live:
            self._worker.backend.outbox.send(self._status_commands())

    def close(self) -> None:
        self._closed = True
        if self._text:
            self._text.close()

    def _book(self, patience: float, newcomer: bool) -> float | None:
        agent = self._claim.agent or ""
        per_minute = self._worker.backend.config.agents[agent].requests_per_minute
        if per_minute is None:
            return None
        book = partial(workers.book_request, self._worker.db, agent, per_minute, patience, newcomer)
        booked, wait = self._worker.persist(book)
        if not booked:
            return wait
        if self._cancel_event().wait(wait):
            raise LeaseLost
        return None

    def _cancel_event(self) -> threading.Event:
        cancelled = threading.Event()
        self.on_cancel(cancelled.set)
        return cancelled

    def _store(self, steps: list[SavedStep], progress: list[Message] | None) -> bool:
        worker, models, drafted = self._worker, list(self.unsaved), list(self._drafted)
        kept = count_kept(self.progress, progress or [])
        # The first row also says that the turn has steps.
        is_news = progress is not None and (progress[kept:] or not self._has_progress)
        added = progress[kept:] if progress is not None and is_news else None
        held = worker.persist(
            partial(
                save_steps,
                worker.db,
                self._claim,
                worker.info.worker,
                models + steps,
                kept,
                added,
                _as_one(drafted),
            ),
            may_give_up_on=None if progress is None and not drafted else self._claim,
        )
        del self.unsaved[: len(models)], self._drafted[: len(drafted)]
        self._has_progress |= added is not None
        return held

    def _signal(self, turn_id: str | None = None) -> Signal:
        return Signal("status", self._claim.hash, self._claim.session_pk, turn_id or self._claim.turn_id)

    def _status_commands(self) -> list[Command]:
        return [
            publish(self._worker.backend.channel, self._signal(part.turn_id)) for part in self._claim.inputs
        ]


def _as_one(changes: list[tuple[int, list[Json]]]) -> tuple[int, list[Json]] | None:
    if not changes:
        return None
    first = min(kept for kept, _ in changes)
    return first, put_together((kept - first, entries) for kept, entries in changes)
