"""What the engines for frameworks share: finding the user's object, running it, and reading its failures."""

import inspect
import logging
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Generic, TypeVar, cast

from turnlane.config.agents import FrameworkAgent
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.messages import Message
from turnlane.engines import causes, event_loop, provider_errors
from turnlane.engines.failures import describe, not_replayable
from turnlane.engines.frameworks.context import build_context
from turnlane.engines.frameworks.record import Dialect, QuestionGone, Record, Unreadable, reading
from turnlane.engines.imports import Importer
from turnlane.engines.running import Engine, Reply, RunningAttempt

log = logging.getLogger(__name__)

T = TypeVar("T")


class FrameworkEngine(Engine, Generic[T]):
    # What the target must be, for error messages, as in "a compiled graph".
    expects: str
    dialect: Dialect
    takes_prompt = True

    def __init__(self, agent: FrameworkAgent, importer: Importer) -> None:
        self._target = importer.value(agent.target, "target")
        self._is_fixed = self.accepts(self._target)
        if not self._is_fixed and not inspect.isroutine(self._target):
            raise ConfigError(
                f'target "{agent.target}" is a {type(self._target).__name__}. Name {self.expects}, or a '
                "function of the turn that returns one."
            )
        self._make_context = agent.make_context and importer.function(agent.make_context, "make_context")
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

    def reply(self, target: T, run: RunningAttempt, record: Record) -> Reply:
        """Run `target` for this attempt. It is shared by all turns, so it must not be changed."""
        raise NotImplementedError

    def context(self, run: RunningAttempt, declared: Any) -> Any:
        """Make the object that the framework passes to the agent's code.

        `declared` is the type that the code expects.
        """
        if not self._make_context:
            return build_context(run, declared)
        return _awaited(self._make_context(run.turn), run)

    def recall(self, run: RunningAttempt) -> Mapping[int, list[Message]] | None:
        try:
            with reading():
                return Record(run, self.dialect).recalled()
        except Unreadable:
            return None

    def own_tool_names(self) -> Collection[str] | None:
        return self.tool_names(self._target) if self._is_fixed else None

    def __call__(self, run: RunningAttempt) -> Reply:
        target = self._target if self._is_fixed else self._build(run)
        run.own_tool_names = partial(self.tool_names, target)
        if escaping := self.ungated(target):
            self._warn_of(escaping)
            if run.attempt.recorded_tools is not None:
                raise not_replayable(escaping)
        try:
            return self._reply_with_record(target, run)
        except Exception as error:
            run.check_cancelled()
            if (
                failure := as_failure(error, is_of_request=bool(run.requests.open() or run.places.refused))
            ) is error:
                raise
            raise failure from error

    def _reply_with_record(self, target: T, run: RunningAttempt) -> Reply:
        try:
            with reading():
                record = Record(run, self.dialect)
            return self.reply(target, run, record)
        except QuestionGone:
            record = Record(run, self.dialect, may_answer=False)
        except Unreadable:
            log.warning(
                "A record cannot be read, and is made anew", exc_info=True, extra={"turn_id": run.attempt.id}
            )
            run.keep_draft(0, [])
            record = Record(run, self.dialect, trusted=False)
        return self.reply(target, run, record)

    def _build(self, run: RunningAttempt) -> T:
        target = _awaited(self._target(run.turn), run)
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


def as_failure(error: Exception, *, is_of_request: bool = False) -> EngineError:
    if known := causes.known_cause(error):
        return known
    # A framework that cannot convert a message, such as a voice note, refuses it just as a server would.
    return provider_errors.not_sent(describe(error)) if is_of_request else EngineError(describe(error))


def _awaited(value: Any, run: RunningAttempt) -> Any:
    return event_loop.wait_for(value, run.hooks) if inspect.isawaitable(value) else value
