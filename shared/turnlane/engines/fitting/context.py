"""Applies an agent's `context` settings: the window, the rolling summary and the reducer."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from turnlane.config.agents import Agent
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, copy_messages, message_problem
from turnlane.engines import event_loop
from turnlane.engines.fitting.summary import Summarizer, summary_message
from turnlane.engines.prompt.concessions import first_index, left_out
from turnlane.engines.prompt.sequence import count_instructions
from turnlane.engines.prompt.window import Size, choose_start, estimate_tokens
from turnlane.engines.running import RunningAttempt

_VERSION = 1


@dataclass
class WindowState:
    """What a session keeps between turns. Numbers are indexes into its history."""

    start: int = 0
    # The settings that `start` was chosen under.
    chosen_for: str = ""
    summary: str = ""
    # The summary covers the messages before this one.
    summarized: int = 0
    version: int = _VERSION

    @classmethod
    def read(cls, stored: Json | None, history_length: int) -> "WindowState":
        """Read the stored state, or start afresh if it does not match the history, from which it can be rebuilt."""
        kept = cls()
        if not stored or stored.get("version") != _VERSION:
            return kept
        if any(type(stored.get(name)) is not type(blank) for name, blank in vars(kept).items()):
            return kept
        kept = cls(**{name: stored[name] for name in vars(kept)})
        return kept if max(kept.start, kept.summarized) <= history_length else cls()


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

    def open(self, run: RunningAttempt, stored: Json | None, *, summarize: bool = True) -> Json | None:
        """Show the engine its window, and return what the session should keep of it."""
        attempt = run.attempt
        if not (self._limited or self._reducer or stored or run.concessions):
            run.show(attempt.history)
            return None
        kept = self._recall(run, stored)
        if self._limited:
            fixed = [{"content": run.instructions}] if run.instructions else []
            fixed += self._pinned(run, kept)
            limit = self._limit._replace(tokens=self._limit.tokens - sum(map(estimate_tokens, fixed)))
            kept.start = choose_start(attempt.history, attempt.input, kept.start, limit)
        if self._summarizer and summarize:
            first = max(kept.summarized, count_instructions(attempt.history))
            if first < kept.start:
                kept.summary, kept.summarized = self._summarizer.extend(run, kept.summary, first, kept.start)
        self._show(run, kept)
        return dict(vars(kept))

    def _recall(self, run: RunningAttempt, stored: Json | None) -> WindowState:
        history = run.attempt.history
        kept = WindowState.read(stored, len(history))
        if kept.chosen_for != self._settings:
            kept.chosen_for = self._settings
            kept.start = kept.summarized if self._summarizer else 0
        kept.start = max(kept.start, count_instructions(history), first_index(run.concessions))
        return kept

    def _pinned(self, run: RunningAttempt, kept: WindowState) -> list[Message]:
        history = run.attempt.history
        pinned = list(history[: count_instructions(history)])
        if self._summarizer and kept.summary:
            pinned.append(summary_message(kept.summary))
        return pinned

    def _show(self, run: RunningAttempt, kept: WindowState) -> None:
        pinned, recent = self._pinned(run, kept), run.attempt.history[kept.start :]
        gone = left_out(run.concessions)
        if self._reducer:
            kept_indexes = (
                index for index in range(kept.start, len(run.attempt.history)) if index not in gone
            )
            recent = [message for index in kept_indexes for message in run.recalled(index)]
        elif gone:
            recent = [message for index, message in enumerate(recent, kept.start) if index not in gone]
        run.show([*pinned, *recent], kept.start)
        if self._reducer:
            run.show(pinned + self._reduce(self._reducer, copy_messages(recent), run), kept.start)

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
