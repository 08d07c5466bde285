"""One attempt at one turn: load the history, call the engine, write the outcome."""

import logging
import threading
import time
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from turnlane.core import jsonio
from turnlane.core.errors import EngineError, HistoryTampered, TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, has_parts, last_assistant_text, text_of
from turnlane.core.step import SavedStep
from turnlane.core.turn import TurnStatus
from turnlane.engines import causes, failures
from turnlane.features.secrets.sealing import opened
from turnlane.queue.claim import Claim, LeaseLost, Next
from turnlane.queue.finish import Outcome, Outdated, finish_turn, requeue_turn
from turnlane.queue.history import load_history, new_messages
from turnlane.queue.persisting import Refused
from turnlane.queue.steps import own_steps
from turnlane.runtime.attempt import AttemptResult
from turnlane.runtime.retrying import after_failure, delay_when_outdated
from turnlane.runtime.state_changes import state_after
from turnlane.tracing.genai import as_attribute
from turnlane.tracing.spans import NO_SPAN
from turnlane.worker import isolation
from turnlane.worker.attempt_input import attempt_input
from turnlane.worker.context import WorkerContext
from turnlane.worker.history_cache import History
from turnlane.worker.hooks import WorkerHooks
from turnlane.worker.traces import attempt_span

log = logging.getLogger(__name__)


class Attempt:
    """`run` is called by a slot. `abandon`, `expire` and `hand_back` come from other threads."""

    def __init__(self, worker: WorkerContext, claim: Claim, may_continue: Callable[[], bool]) -> None:
        self.claim = claim
        # When the engine's time is up, while it runs.
        self.deadline: float | None = None
        # When one thread won the right to write the outcome.
        self.settling_since: float | None = None
        self.settled = False
        self._worker = worker
        self._may_continue = may_continue
        self._hooks = WorkerHooks(worker, claim)
        self._history = History(claim.epoch, claim.last_position)
        self._loaded = False
        self._began = time.monotonic()
        self._span = NO_SPAN
        self._settle_lock = threading.Lock()

    def run(self) -> Next:
        try:
            write = self._decide()
        except LeaseLost:
            write = _lose_lease
        except (HistoryTampered, Refused) as error:
            write = partial(self._fail, error)
        except EngineError as error:
            write = partial(self._after_error, error)
        except Exception as error:
            write = partial(self._after_fault, error)
        self.deadline = None
        following = self._settle(write) if self._begin_settling() else Next()
        self._hooks.save_unsaved()
        return following

    def abandon(self) -> None:
        """Stop the engine and store nothing, because the fence has moved."""
        self._stop(_lose_lease, "cancelled")

    def expire(self) -> None:
        """End the attempt with a timeout. The engine's thread cannot be killed, but the fence stops its writes."""
        seconds = self._worker.backend.config.agents[self.claim.agent or ""].timeout_seconds
        error = EngineError(
            f"The agent did not finish within {seconds:g} seconds.", code="timeout", retryable=True
        )
        self._stop(partial(self._after_error, error), error.code)

    def hand_back(self, crashed: bool = False) -> None:
        self._stop(partial(self._requeue, crashed=crashed), "handed_back")

    @property
    def loop(self) -> AbstractEventLoop | None:
        return self._hooks.loop

    def _decide(self) -> Callable[[], Next]:
        claim, worker = self.claim, self._worker
        self._history = worker.persist(partial(worker.histories.take, claim), may_give_up_on=claim)
        self._loaded = True
        if claim.agent is None:
            attempt_span(worker, claim)
            outcome = Outcome(status=TurnStatus.COMPLETED, output=claim.progress)
            self._keep_steps(outcome)
            if "as_reply" in claim.options:
                outcome.output_text = last_assistant_text(claim.inputs[-1].messages)
            return partial(self._finish, outcome, claim.progress)
        # An approved call is made first, and a paused turn calls no model.
        goes_ahead = claim.paused or "decision" in claim.options
        if claim.allowance and (reason := claim.allowance["waiting_for"]) and not goes_ahead:
            return partial(self._requeue, waiting_for=reason, engine_ran=False)
        if (wait := self._hooks.book_first_request()) is not None:
            return partial(self._requeue, delay=wait, waiting_for="rate_limit", engine_ran=False)

        state_before = jsonio.dumps(claim.state)
        with attempt_span(worker, claim) as self._span:
            result = self._call_engine(claim.agent)
            if self._span.wants_text:
                output = as_attribute(result.output, result.incomplete or "stop")
                self._span.set({"gen_ai.output.messages": output})
        outcome = Outcome(
            status=TurnStatus.COMPLETED,
            output=result.output,
            output_text=result.text,
            output_json=result.output_json,
            question=result.question,
            incomplete=result.incomplete,
            effects=result.effects,
            applied_steps=result.applied_steps,
            prompt_changes=result.prompt_changes or None,
        )
        if jsonio.dumps(result.state) != state_before:
            outcome.state = result.state
        if result.window_state != claim.window_state:
            outcome.window_state = result.window_state or {}
        # A replay may store the recorded reply, and the agent must not remember having given another.
        is_stored = _says_the_same(claim.options.get("recorded_output", result.output), result.output)
        return partial(self._finish, outcome, result.output, result.records if is_stored else None)

    def _call_engine(self, agent: str) -> AttemptResult:
        claim = self.claim
        attempt = attempt_input(claim, self._history.messages, self._span.trace)
        attempt.secrets |= opened(self._worker.backend, claim)
        agents = self._worker.backend.config.agents
        if any(agents[name].keeps_record for name in (agent, claim.owner or agent) if name in agents):
            recall = partial(self._worker.histories.recall, claim, self._history)
            attempt.draft = self._worker.persist(recall, may_give_up_on=claim)
            attempt.records = self._history.records.value
        if self._history.has_parts or has_parts(attempt.input) or "preamble" in claim.options:
            attempt = self._worker.files.resolve(attempt, claim.session_pk, agent)
        self._hooks.announce_start()
        if claim.crashes < isolation.AFTER_CRASHES:
            self._start_clock()
            return self._worker.runner.run(agent, attempt, self._hooks)
        return isolation.run(self._worker.backend.config, agent, attempt, self._hooks, self._start_clock)

    def _start_clock(self) -> None:
        if self._hooks.cancelled:
            raise LeaseLost
        self.deadline = (
            time.monotonic() + self._worker.backend.config.agents[self.claim.agent or ""].timeout_seconds
        )

    def _stop(self, write: Callable[[], Next], reason: str) -> None:
        if self._begin_settling():
            # The engine's thread may never come back to end it.
            self._span.fail(reason)
            self._span.end()
            self._may_continue = lambda: False
            self._hooks.cancel()
            self._settle(write)

    def _begin_settling(self) -> bool:
        with self._settle_lock:
            if self.settling_since is not None:
                return False
            self.settling_since = time.monotonic()
            return True

    def _settle(self, write: Callable[[], Next]) -> Next:
        self._hooks.close()
        try:
            try:
                following = write()
            except LeaseLost:
                raise
            except Outdated:
                delay = delay_when_outdated(self.claim.attempt, time.monotonic() - self._began)
                following = self._requeue(delay=delay, waiting_for="retry")
            except Exception as error:
                following = self._after_fault(error)
            self._worker.wake_in(following.ready_in, self.claim.hash, self.claim.session_pk)
            return following
        except LeaseLost:
            self._log(logging.INFO, "Attempt was replaced, and its reply dropped")
            return Next()
        finally:
            self.settled = True

    def _after_error(self, error: EngineError) -> Next:
        if error.code == failures.HELD and self._hooks.held_for:
            return self._requeue(waiting_for=self._hooks.held_for)
        agent = self._worker.backend.config.agents[self.claim.agent or ""]
        self._log(logging.WARNING, "Attempt failed", error.__cause__, code=error.code)
        if retry := after_failure(agent, error, self.claim.failures + 1):
            return self._requeue(
                delay=retry.delay,
                waiting_for="retry",
                error=causes.stored(error),
                fallback_agent=retry.fallback,
            )
        return self._fail(error)

    def _after_fault(self, error: Exception) -> Next:
        """Fail the turn after an error that is not the engine's. Otherwise it would block its session for ever."""
        self._log(logging.ERROR, "Attempt could not be run or stored", error)
        if isinstance(error, Refused):
            return self._fail(error)
        message = f"The worker could not run or store this turn ({type(error).__name__}). See its log."
        return self._fail(TurnlaneError(message, code="worker_error"))

    def _fail(self, error: TurnlaneError) -> Next:
        outcome = Outcome(status=TurnStatus.FAILED, error=causes.stored(error))
        with self._hooks.progress_lock:
            # Tools have run. The model must know, or it would refund the same order again.
            outcome.output = self._hooks.progress or None
            try:
                self._keep_steps(outcome)
                if self._loaded or self._worker.persist(self._ends_as_sealed):
                    return self._finish(outcome, outcome.output)
            except LeaseLost:
                raise
            except Exception as fault:
                self._log(logging.ERROR, "A failed turn's messages could not be stored", fault)
            with suppress(Refused):
                return self._commit(
                    Outcome(status=TurnStatus.FAILED, error=outcome.error, output=outcome.output)
                )
            return self._commit(Outcome(status=TurnStatus.FAILED, error=outcome.error))

    def _ends_as_sealed(self) -> bool:
        """Whether a history that failed its check may be added to. Not if a new seal would hide a cut end."""
        claim = self.claim
        with self._worker.db.connect() as db, suppress(HistoryTampered):
            if end := load_history(db, claim.session_pk, after=claim.last_position):
                self._worker.backend.signer.verify(claim.signed_name, end.rows, end.seal, claim.last_position)
                return bool(self._hooks.progress) and not end.rows
        return False

    def _keep_steps(self, outcome: Outcome) -> None:
        """Give the outcome of a turn with no reply the changes that its steps made to the state."""
        claim = self.claim

        def read() -> list[SavedStep]:
            with self._worker.db.connect() as db:
                return own_steps(db, claim.session_pk, claim.root_id, claim.turn_id)

        steps = self._worker.persist(read) if self._hooks.has_steps else []
        outcome.state = state_after(claim.state, steps)
        outcome.applied_steps = [step.id for step in steps if step.changes]

    def _finish(self, outcome: Outcome, reply: list[Message] | None, records: Json | None = None) -> Next:
        """Store the input and then `reply`. If that is None, neither is stored."""
        claim, options = self.claim, self.claim.options
        reply = options.get("recorded_output", reply)
        *parts, last = claim.inputs
        own = [] if reply is None else last.messages + reply
        parts = [*(parts if own else []), last._replace(messages=options.get("preamble", []) + own)]
        history = self._history
        outcome.messages = new_messages(
            self._worker.backend.signer, claim.signed_name, history.position, parts
        )
        stored, kept = [message for part in parts for message in part.messages], history.records
        if records is not None and stored:
            kept, outcome.record = kept.followed_by(
                records, history.position + len(stored), self._worker.backend.signer, claim.signed_name
            )
        else:
            self._hooks.save_draft()
        following = self._commit(outcome)
        if outcome.messages:
            history.extend(stored, history.position + len(stored), len(outcome.messages.rows))
            history.records = kept
        if self._loaded:
            self._worker.histories.put_back(claim.session_pk, history)
        return following

    def _commit(self, outcome: Outcome) -> Next:
        worker, claim = self._worker, self.claim
        outcome.steps = list(self._hooks.unsaved)

        def finish() -> tuple[list[Any], Next]:
            return finish_turn(worker.db, claim, outcome, worker.claimant if self._may_continue() else None)

        can_be_smaller = outcome.messages or outcome.output or outcome.state
        ended, following = worker.persist(finish, may_give_up_on=claim if can_be_smaller else None)
        del self._hooks.unsaved[: len(outcome.steps)]
        if not claim.priority:
            worker.backend.announce(claim.hash, claim.session_pk, ended)
        worker.note_ended(claim)
        if outcome.error:
            self._log(logging.WARNING, "Turn failed", code=outcome.error["code"])
        else:
            self._log(logging.DEBUG, "Turn completed")
        return following

    def _requeue(self, **how: Any) -> Next:
        worker, claim = self._worker, self.claim
        self._hooks.save_draft()
        self._hooks.save_unsaved()
        following = worker.persist(partial(requeue_turn, worker.db, claim.session_pk, claim.fence, **how))
        self._hooks.announce_requeued()
        return following

    def _log(self, level: int, event: str, cause: BaseException | None = None, **fields: object) -> None:
        if log.isEnabledFor(level):
            claim = self.claim
            ids = {"turn_id": claim.turn_id, "session_id": claim.session_id, "tenant": claim.tenant}
            log.log(
                level,
                event,
                exc_info=cause,
                extra={**ids, "agent": claim.agent, "attempt": claim.attempt, **fields},
            )


def _says_the_same(stored: list[Message], made: list[Message]) -> bool:
    return stored is made or list(map(text_of, stored)) == list(map(text_of, made))


def _lose_lease() -> Next:
    raise LeaseLost
