"""One turn of the harness: its attempts, their deadlines, the waits between them, and the fallback."""

import queue
import threading
import time
from collections import defaultdict
from dataclasses import replace

from turnlane.config.agents import Config
from turnlane.core.errors import EngineError
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep, StepStatus
from turnlane.engines.event_loop import start_thread
from turnlane.engines.failures import cancelled
from turnlane.engines.run import AgentRunner
from turnlane.runtime.attempt import AttemptHooks, AttemptInput, AttemptResult
from turnlane.runtime.retrying import after_failure
from turnlane.sdk.harness_agenda import Agenda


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
        self._config = config
        self._runner = runner
        self._rates = rates
        self._stopped = threading.Event()
        self._hooks = AttemptHooks()
        self.progress: list[Message] = []
        self.steps: dict[str, SavedStep] = {}
        self._step_saved = threading.Condition()

    def cancel(self) -> None:
        self._stopped.set()
        self._hooks.cancel()

    def run(self, first: AttemptInput, agent_name: str | None = None) -> AttemptResult:
        name, number, failures = agent_name or self._config.default_agent, 0, 0
        while True:
            agent = self._config.agents[name]
            number += 1
            self.wait_for_rate(name)
            try:
                with self._step_saved:
                    attempt = replace(
                        first, attempt=number, progress=self.progress, steps=[*self.steps.values()]
                    )
                return self._attempt(name, attempt)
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
        self._hooks = hooks = _Hooks(self, name, attempt.session_id)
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
    def __init__(self, turn: HarnessTurn, agent_name: str, session_id: str) -> None:
        super().__init__()
        self._session_id = session_id
        self._turn = turn
        self._agent_name = agent_name

    def save(self, step: SavedStep, progress: list[Message]) -> None:
        turn = self._turn
        with turn._step_saved:
            # An attempt that ran out of time may still be running beside the next one.
            if not self.cancelled or step.id in turn.steps:
                turn.steps[step.id] = step
                turn._step_saved.notify_all()
            if self.cancelled:
                raise cancelled()
            turn.progress = progress

    def wait_for_step(self, step: SavedStep) -> SavedStep:
        with self._turn._step_saved:
            while (step := self._turn.steps[step.id]).status == StepStatus.RUNNING:
                if self.cancelled:
                    raise cancelled()
                self._turn._step_saved.wait(0.1)
        return step

    def read(self, kind: str) -> Json:
        return self._turn.agenda.read(self._session_id, kind)

    def before_request(self) -> None:
        self._turn.wait_for_rate(self._agent_name)
