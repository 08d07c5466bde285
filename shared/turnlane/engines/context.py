"""Applies an agent's `context` settings: the window, the rolling summary and the reducer."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from turnlane.core.agents import Agent
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, message_problem
from turnlane.core.sequence import copy_messages, count_instructions
from turnlane.core.window import Size, choose_start, estimate_tokens, shrink
from turnlane.engines import event_loop
from turnlane.engines.running import RunningAttempt
from turnlane.engines.summary import Summarizer, summary_message

MEMORY_VERSION = 1


@dataclass
class Memory:
    """What a session keeps between turns. Numbers are indexes into its history."""

    start: int = 0
    # The settings that `start` was chosen under.
    chosen_for: str = ""
    summary: str = ""
    # The summary covers the messages before this one.
    summarized: int = 0
    version: int = MEMORY_VERSION

    @classmethod
    def read(cls, stored: Json | None, history_length: int) -> "Memory":
        """Memory can be rebuilt from the history, so one that does not match it is dropped."""
        memory = cls()
        if not stored or stored.get("version") != MEMORY_VERSION:
            return memory
        if any(type(stored.get(name)) is not type(blank) for name, blank in vars(memory).items()):
            return memory
        memory = cls(**{name: stored[name] for name in vars(memory)})
        return memory if max(memory.start, memory.summarized) <= history_length else cls()


class ContextWindow:
    def __init__(
        self, agent: Agent, summarizer: Summarizer | None, reducer: Callable[..., Any] | None
    ) -> None:
        settings = agent.context
        self._limit = Size(settings.max_messages or math.inf, settings.max_tokens or math.inf)
        self._limited = self._limit != Size()
        self._settings = f"{settings.max_messages}/{settings.max_tokens}/{getattr(agent, 'model', '')}"
        self._summarizer = summarizer
        self._reducer = reducer
        self._reducer_takes_turn = reducer is not None and _takes_turn(reducer)

    def open(self, run: RunningAttempt) -> Json | None:
        """Show the engine its window, and return the memory to store."""
        attempt = run.attempt
        if not (self._limited or self._reducer or attempt.memory):
            return None
        memory = self._recall(run, attempt.memory)
        if self._limited:
            fixed = [{"content": run.instructions}] if run.instructions else []
            fixed += self._pinned(run, memory)
            limit = self._limit._replace(tokens=self._limit.tokens - sum(map(estimate_tokens, fixed)))
            memory.start = choose_start(attempt.history, attempt.input, memory.start, limit)
        return self._show(run, memory)

    def shrink(self, run: RunningAttempt, stored: Json | None) -> Json | None:
        """Halve the window after the model found it too long. None if nothing more can go."""
        memory = self._recall(run, stored)
        start = shrink(run.attempt.history, run.attempt.input, memory.start)
        if start is None:
            return None
        memory.start = start
        return self._show(run, memory)

    def _recall(self, run: RunningAttempt, stored: Json | None) -> Memory:
        history = run.attempt.history
        memory = Memory.read(stored, len(history))
        if memory.chosen_for != self._settings:
            memory.chosen_for = self._settings
            memory.start = memory.summarized if self._summarizer else 0
        memory.start = max(memory.start, count_instructions(history))
        return memory

    def _pinned(self, run: RunningAttempt, memory: Memory) -> list[Message]:
        history = run.attempt.history
        pinned = list(history[: count_instructions(history)])
        if self._summarizer and memory.summary:
            pinned.append(summary_message(memory.summary))
        return pinned

    def _show(self, run: RunningAttempt, memory: Memory) -> Json:
        history = run.attempt.history
        if self._summarizer:
            first = max(memory.summarized, count_instructions(history))
            if first < memory.start:
                memory.summary, memory.summarized = self._summarizer.extend(
                    run, memory.summary, first, memory.start
                )
        pinned, recent = self._pinned(run, memory), history[memory.start :]
        run.show([*pinned, *recent])
        if self._reducer:
            run.show(pinned + self._reduce(self._reducer, copy_messages(recent), run))
        return dict(vars(memory))

    def _reduce(
        self, reducer: Callable[..., Any], recent: list[Message], run: RunningAttempt
    ) -> list[Message]:
        result = reducer(recent, run.turn) if self._reducer_takes_turn else reducer(recent)
        if inspect.isawaitable(result):
            result = event_loop.wait_for(result, run.hooks)
        try:
            if not isinstance(result, list):
                raise ValueError(f"it returned a value of type {type(result).__name__}")
            if problem := next(filter(None, map(message_problem, result)), None):
                raise ValueError(f"a message {problem}")
            return list(clean(result))
        except ValueError as error:
            message = f"The reducer must return a list of messages, but {error}."
            raise EngineError(message, code="invalid_reducer_result") from None


def _takes_turn(reducer: Callable[..., Any]) -> bool:
    for arguments in ((None, None), (None,)):
        try:
            inspect.signature(reducer).bind(*arguments)
        except TypeError:
            continue
        return len(arguments) == 2
    raise ConfigError(
        "context.reducer must take (history) or (history, turn), and return a list of messages."
    )
