"""What an engine can do while it runs on a worker: stream text, save tool calls and wait for its rate."""

import math
import threading
from functools import partial

from turnlane.bus.connection import Command
from turnlane.bus.live_text import TextWriter
from turnlane.bus.signals import Signal, publish
from turnlane.core.attempt import AttemptHooks
from turnlane.core.jsonio import clean_text
from turnlane.core.messages import Message
from turnlane.queue import workers
from turnlane.queue.claim import Claim, LeaseLost
from turnlane.queue.finish import save_progress
from turnlane.worker.context import WorkerContext

# A turn waits this long in its slot for the agent's rate. For longer it goes back to the queue.
_RATE_PATIENCE_SECONDS = 1.0


class WorkerHooks(AttemptHooks):
    def __init__(self, worker: WorkerContext, claim: Claim) -> None:
        super().__init__()
        self._worker = worker
        self._claim = claim
        self._text: TextWriter | None = None
        self._closed = False
        self._live = not claim.priority
        # Held while progress is being saved, so that a deadline sees all of it or prevents the save.
        self.progress_lock = threading.Lock()
        self.progress = claim.progress

    def emit_text(self, text: str) -> None:
        if self._text is None and self._live and not self._closed:
            backend = self._worker.backend
            self._text = TextWriter(backend.outbox, backend.channel, self._signal(), self._claim.attempt)
            self.on_cancel(self._text.close)
        if self._text:
            self._text.write(clean_text(text))

    def restart_text(self) -> None:
        if self._text:
            self._text.start_part()

    def save_progress(self, messages: list[Message]) -> None:
        with self.progress_lock:
            self._worker.persist(partial(save_progress, self._worker.db, self._claim, messages))
            self.progress = list(messages)

    def before_request(self) -> None:
        self._book(patience=math.inf, newcomer=False)

    def book_first_request(self) -> float | None:
        """None if the engine may start. Otherwise the seconds until the turn should ask again."""
        return self._book(_RATE_PATIENCE_SECONDS, newcomer=self._claim.waited_for != "rate_limit")

    def announce_start(self) -> None:
        """An attempt that is over by the time this is sent needs no announcing."""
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
        cancelled = threading.Event()
        self.on_cancel(cancelled.set)
        if cancelled.wait(wait):
            raise LeaseLost
        return None

    def _signal(self, turn_id: str | None = None) -> Signal:
        return Signal("status", self._claim.hash, self._claim.session_pk, turn_id or self._claim.turn_id)

    def _status_commands(self) -> list[Command]:
        return [
            publish(self._worker.backend.channel, self._signal(part.turn_id)) for part in self._claim.inputs
        ]
