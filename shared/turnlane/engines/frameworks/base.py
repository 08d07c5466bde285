"""What the engines for frameworks share: finding the user's object, running it, and reading its failures."""

import inspect
import logging
from collections.abc import Collection, Iterator, Mapping
from typing import Generic, TypeVar, cast

from turnlane.config.agents import FrameworkAgent
from turnlane.core.errors import ConfigError, EngineError, RetryLater
from turnlane.engines import event_loop
from turnlane.engines.chat import provider_errors
from turnlane.engines.failures import describe
from turnlane.engines.imports import Importer
from turnlane.engines.running import Engine, Reply, RunningAttempt

log = logging.getLogger(__name__)

T = TypeVar("T")

# By name, since providers' SDKs share no class for a failed connection.
_CONNECTION_ERRORS = {"APIConnectionError", "TransportError", "ClientConnectionError"}


class FrameworkEngine(Engine, Generic[T]):
    # What the target must be, for error messages, as in "a compiled graph".
    expects: str
    takes_prompt = True

    def __init__(self, agent: FrameworkAgent, importer: Importer) -> None:
        self._target = importer.value(agent.target, "target")
        self._is_fixed = self.accepts(self._target)
        if not self._is_fixed and not inspect.isroutine(self._target):
            raise ConfigError(
                f'target "{agent.target}" is a {type(self._target).__name__}. Name {self.expects}, or a '
                "function of the turn that returns one."
            )
        self._warned: set[str] = set()
        self._name = agent.target
        if self._is_fixed:
            self._warn_of(self.ungated(self._target))

    def accepts(self, value: object) -> bool:
        raise NotImplementedError

    def tool_names(self, target: T) -> Collection[str] | None:
        """The names of the tools that pass the gate. None if more may appear during a turn."""
        raise NotImplementedError

    def ungated(self, target: T) -> list[str]:
        """Each tool or part that can act without passing the gate, as in 'the hosted tool web_search'."""
        raise NotImplementedError

    async def reply(self, target: T, run: RunningAttempt) -> Reply:
        """Runs on the shared event loop, and is cancelled with the attempt. `target` must not be changed."""
        raise NotImplementedError

    def own_tool_names(self) -> Collection[str] | None:
        return self.tool_names(self._target) if self._is_fixed else None

    def __call__(self, run: RunningAttempt) -> Reply:
        if self._is_fixed and (run.attempt.client_tools or run.attempt.params):
            message = (
                "This agent has its own model settings and tools, so a request cannot set them. Leave them out, "
                "or make the agent's target a function that reads turn.params."
            )
            raise EngineError(message, code="unsupported_request")
        target = self._target if self._is_fixed else self._build(run)
        if escaping := self.ungated(target):
            self._warn_of(escaping)
            if run.attempt.recorded_tools is not None:
                message = f"A replay would really run {', '.join(escaping)}. To allow that, use --tools live."
                raise EngineError(message, code="tool_not_replayable")
        try:
            return event_loop.wait_for(self.reply(target, run), run.hooks)
        except Exception as error:
            run.check_cancelled()
            if (failure := as_failure(error)) is error:
                raise
            raise failure from error

    def _build(self, run: RunningAttempt) -> T:
        target = self._target(run.turn)
        if inspect.isawaitable(target):
            target = event_loop.wait_for(target, run.hooks)
        if not self.accepts(target):
            raise EngineError(f"The target returned a {type(target).__name__}. Return {self.expects}.")
        return cast(T, target)

    def _warn_of(self, escaping: list[str]) -> None:
        if new := sorted(set(escaping) - self._warned):
            self._warned.update(new)
            log.warning(
                "These are not saved as steps, so a retry may run them again, and replays are refused",
                extra={"target": self._name, "tools": new},
            )


def as_failure(error: Exception) -> Exception:
    """Frameworks wrap their provider's error, so it is looked for among the causes."""
    for cause in _causes(error):
        if isinstance(cause, EngineError | RetryLater):
            return cause
        # Google's SDK calls it `code`.
        status = getattr(cause, "status_code", None) or getattr(cause, "code", None)
        if type(status) is int and 400 <= status <= 599:
            responses = (getattr(each, "response", None) for each in _causes(cause))
            found = (getattr(response, "headers", None) for response in responses)
            headers = next((each for each in found if isinstance(each, Mapping)), {})
            return provider_errors.from_status(status, getattr(cause, "body", None) or str(cause), headers)
        if _CONNECTION_ERRORS & {kind.__name__ for kind in type(cause).__mro__}:
            return provider_errors.unavailable(
                f"The connection to the model server failed ({describe(cause)})."
            )
    return EngineError(describe(error))


def _causes(error: BaseException, depth: int = 0) -> Iterator[BaseException]:
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (*members, error.__cause__) if depth < 8 else ():
        if cause is not None:
            yield from _causes(cause, depth + 1)
