"""Runs one attempt at a turn through an agent's engine. The worker and `AgentHarness` both come here."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from turnlane.core.agents import Agent, Config, DedalusAgent, OpenAIAgent, PythonAgent
from turnlane.core.attempt import AttemptHooks, AttemptInput, AttemptResult
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean
from turnlane.engines import failures, rules
from turnlane.engines.imports import import_function
from turnlane.engines.prompt.context import ContextWindow
from turnlane.engines.prompt.sequence import repair
from turnlane.engines.prompt.summary import Summarizer
from turnlane.engines.python import PythonEngine
from turnlane.engines.running import Engine, Reply, RunningAttempt


class AgentRunner:
    """Thread-safe. Retries, fallback and the deadline are the caller's."""

    def __init__(self, config: Config, functions: Mapping[str, Callable[..., Any]] | None = None) -> None:
        """Load every agent's code, or raise ConfigError. Targets in `functions` are not imported."""
        self._config = config
        self._functions = functions or {}
        self._agents: dict[str, tuple[Agent, Engine, ContextWindow]] = {}
        for name, agent in config.agents.items():
            try:
                self._agents[name] = (agent, self._engine(agent), self._window(agent))
            except ConfigError as error:
                raise ConfigError(f'agent "{name}": {error.message}') from error.__cause__

    def run(self, agent_name: str, attempt: AttemptInput, hooks: AttemptHooks) -> AttemptResult:
        """Make the reply in this thread. Raises EngineError and nothing else."""
        if agent_name not in self._agents:
            raise EngineError(f'There is no agent "{agent_name}".', code="unknown_agent")
        agent, engine, window = self._agents[agent_name]
        try:
            run = RunningAttempt(attempt, hooks, agent.instructions)
            run.check_cancelled()
            reply, window_state = _reply(run, engine, window)
            run.check_cancelled()
            result = _result(run, reply, window_state)
            # The turn points back at the attempt, and the cycle would keep both until a garbage collection.
            del run.turn
            return result
        except BaseException as error:
            if hooks.cancelled:
                raise failures.cancelled() from error
            if isinstance(error, EngineError):
                raise
            raise failures.from_exception(error) from error

    def _import(self, target: str, key: str) -> Callable[..., Any]:
        return self._functions.get(target) or import_function(target, key, self._config.folder)

    def _engine(self, agent: Agent) -> Engine:
        if isinstance(agent, PythonAgent):
            return PythonEngine(self._import(agent.target, "target"))
        # Imported here, so that only those who use these engines load their libraries.
        if isinstance(agent, OpenAIAgent):
            from turnlane.engines.openai import OpenAIEngine

            return OpenAIEngine(agent, [self._import(target, "tool") for target in agent.tools])
        if isinstance(agent, DedalusAgent):
            if find_spec("dedalus_labs") is None:
                raise ConfigError(
                    'the dedalus engine is not installed. Run: pip install "dedalus-labs==0.3.*"'
                )
            from turnlane.engines.dedalus import DedalusEngine

            return DedalusEngine(agent, [self._import(target, "tool") for target in agent.tools])
        return {"rules": rules.CHINESE, "rules-en": rules.ENGLISH}[agent.engine]

    def _window(self, agent: Agent) -> ContextWindow:
        summarizer = reducer = None
        if name := agent.context.summarize_with:
            seconds = min(agent.timeout_seconds / 2, self._config.agents[name].timeout_seconds)
            summarizer = Summarizer(partial(self.run, name), seconds)
        if agent.context.reducer:
            reducer = self._import(agent.context.reducer, "context.reducer")
        return ContextWindow(agent, summarizer, reducer)


def _reply(run: RunningAttempt, engine: Engine, window: ContextWindow) -> tuple[Reply, Json | None]:
    window_state = window.open(run)
    while True:
        try:
            return engine(run), window_state
        except EngineError as error:
            if (
                error.code != failures.CONTEXT_OVERFLOW
                or (window_state := window.shrink(run, window_state)) is None
            ):
                raise


def _result(run: RunningAttempt, reply: Reply, window_state: Json | None) -> AttemptResult:
    # Calls that stay open are the client's to answer, unless a reply came after them.
    progress = repair(run.progress)[0] if run.progress and reply.messages else run.progress
    try:
        output = clean(progress + reply.messages)
    except ValueError as error:
        raise failures.invalid_reply(str(error)) from None
    try:
        if not isinstance(run.turn.state, dict):
            raise ValueError("it must be a dict")
        state = clean(run.turn.state)
    except ValueError as error:
        raise EngineError(f"turn.state cannot be stored: {error}.", code="invalid_state") from None
    return AttemptResult(
        output=output, state=state, window_state=window_state, usage=run.usage, incomplete=reply.incomplete
    )
