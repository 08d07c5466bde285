"""One turn of the harness: its attempts, their deadlines, the waits between them, and the fallback."""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from turnlane.config.agents import Config
from turnlane.core.errors import EngineError
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep
from turnlane.engines.event_loop import start_thread
from turnlane.engines.failures import cancelled
from turnlane.engines.run import AgentRunner
from turnlane.runtime.attempt import AttemptHooks, AttemptInput, AttemptResult
from turnlane.runtime.retrying import after_failure, delay_when_outdated
from turnlane.sdk.harness_agenda import Agenda
from turnlane.sdk.harness_steps import SessionSteps


class Rates:
    """Spaces out the requests of agents that set `requests_per_minute`, within one harness."""

    def __init__(self, config: Config) -> None:
        self._agents = config.agents
        self._free_at: defaultdict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    def reserve(self, agent_name: str) -> float:
        """Take the agent's next request, and return the seconds until it may be made."""
        rate = self._agents[agent_name].requests_per_minute
        if rate is None:
            return 0
        with self._lock:
            now = time.monotonic()
            start = max(now, self._free_at[agent_name])
            self._free_at[agent_name] = start + 60 / rate
        return start - now


class HarnessTurn:
    def __init__(self, config: Config, runner: AgentRunner, rates: Rates, agenda: Agenda) -> None:
        self.id = new_id("turn")
        self.agenda = agenda
        self.submitted = agenda.memory.now()
        self._config = config
        self._runner = runner
        self._rates = rates
        self._stopped = threading.Event()
        self._hooks = AttemptHooks()
        self.progress: list[Message] = []
        self.draft: list[Json] = []
        self.has_ended = False
        # The harness sets these two once the turn has its session.
        self.steps = SessionSteps()
        self.merge_late: Callable[[Json], None] = lambda _changes: None

    def cancel(self) -> None:
        self._stopped.set()
        self._hooks.cancel()

    def end(self, *, completed: bool) -> list[SavedStep]:
        """End the turn and return its steps. A step that ends after this merges its own changes into the state."""
        with self.steps.changed:
            self.has_ended, own = True, self.steps.of_turn(self.id)
            self.steps.end_turn(self.id, completed)
        return own

    def run(self, first: AttemptInput, agent_name: str | None = None) -> AttemptResult:
        name, number, failures = agent_name or self._config.default_agent, 0, 0
        while True:
            agent = self._config.agents[name]
            number += 1
            self.wait_for_rate(name)
            try:
                with self.steps.changed:
                    saved, hidden = self.steps.of_turn(self.id), self.steps.hidden_from(self.id)
                    attempt = replace(
                        first, attempt=number, progress=self.progress, steps=saved, hidden_calls=hidden
                    )
                attempt.owner, attempt.draft = agent_name or self._config.default_agent, list(self.draft)
                attempt.earlier_agents = first.earlier_agents or [self._config.default_agent]
                began, result = time.monotonic(), self._attempt(name, attempt)
                if self.agenda.memory.commit(result.effects, self.submitted):
                    return result
                self._stopped.wait(delay_when_outdated(number, time.monotonic() - began))
            except EngineError as error:
                failures += 1
                if (retry := after_failure(agent, error, failures)) is None:
                    raise
                self._stopped.wait(retry.delay)
                if retry.fallback:
                    name, failures = retry.fallback, 0

    def wait_for_rate(self, agent_name: str) -> None:
        if self._stopped.wait(self._rates.reserve(agent_name)):
            raise cancelled()

    def _attempt(self, name: str, attempt: AttemptInput) -> AttemptResult:
        self._hooks = hooks = _Hooks(self, name, attempt)
        outcomes: queue.SimpleQueue[AttemptResult | EngineError] = queue.SimpleQueue()
        hooks.on_cancel(lambda: outcomes.put(cancelled()))
        if self._stopped.is_set():
            raise cancelled()

        def work() -> None:
            try:
                outcomes.put(self._runner.run(name, attempt, hooks))
            except EngineError as error:
                outcomes.put(error)

        start_thread(work)
        seconds = self._config.agents[name].timeout_seconds
        try:
            outcome = outcomes.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            hooks.cancel()
            message = (
                f"The agent gave no reply within {seconds:g} s. Raise its timeout_seconds if it needs more."
            )
            raise EngineError(message, code="timeout", retryable=True) from None
        if isinstance(outcome, EngineError):
            raise outcome
        return outcome


class _Hooks(AttemptHooks):
    def __init__(self, turn: HarnessTurn, agent_name: str, attempt: AttemptInput) -> None:
        super().__init__()
        self._attempt = attempt
        self._turn = turn
        self._agent_name = agent_name

    def keep_draft(self, kept: int, entries: list[Json]) -> None:
        if not self.cancelled:
            self._turn.draft[kept:] = entries

    def save(self, step: SavedStep, progress: list[Message]) -> None:
        turn = self._turn
        with turn.steps.changed:
            is_late = turn.has_ended
            # An attempt that ran out of time may still be running beside the next one.
            if is_kept := not self.cancelled or step in turn.steps or step.outlives_attempt:
                turn.steps.put(replace(step, recent=is_late or None, hidden=self.cancelled))
                turn.agenda.commit(self._attempt, step.effects or {})
                turn.agenda.memory.commit(step.effects, turn.submitted, of_step=True)
            if not self.cancelled:
                turn.progress = progress
                return
        if is_kept and is_late and step.changes:
            turn.merge_late(step.changes)
        raise cancelled()

    def wait_for_step(self, step: SavedStep) -> SavedStep:
        return self._turn.steps.wait_for(step, self._check_cancelled)

    def settle(self, step: SavedStep) -> SavedStep:
        return self._turn.steps.settle(step)

    def read(self, kind: str) -> Json:
        return self._turn.agenda.read(self._attempt.session_id, kind)

    def before_request(self) -> None:
        self._turn.wait_for_rate(self._agent_name)

    def _check_cancelled(self) -> None:
        if self.cancelled:
            raise cancelled()
