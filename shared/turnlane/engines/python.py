"""The `python` engine: a function of the user's, sync or async, that returns or yields its reply."""

import inspect
from collections.abc import AsyncIterator, Iterator

from pydantic import BaseModel

from turnlane.config.agents import PythonAgent
from turnlane.core.errors import ConfigError
from turnlane.core.messages import Message, message_problem, text_of
from turnlane.engines import event_loop, told
from turnlane.engines.failures import invalid_reply
from turnlane.engines.imports import Importer
from turnlane.engines.prompt.sequence import count_instructions
from turnlane.engines.running import Engine, Reply, RunningAttempt
from turnlane.engines.tools.answering import executor
from turnlane.engines.tools.gate import pass_through


class PythonEngine(Engine):
    starts_over = True

    def __init__(self, agent: PythonAgent, importer: Importer) -> None:
        function = importer.function(agent.target, "target")
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise ConfigError("its function must take one argument, as in `def reply(turn): ...`.") from None
        except ValueError:
            pass  # Compiled functions have no signature to check.
        self._function = function

    def __call__(self, run: RunningAttempt) -> Reply:
        if call := run.holds.approved:
            pass_through(run, call, executor(run, call))
        if run.holds.is_turn_over:
            return Reply([])
        run.check_allowance()
        result = self._function(run.turn)
        if not isinstance(result, str) and inspect.isawaitable(result):
            result = event_loop.wait_for(result, run.hooks)
        if result is None and (run.attempt.trigger != "message" or run.ledger.effects.hands_over):
            return Reply([])
        if isinstance(result, str):
            return Reply([{"role": "assistant", "content": result}])
        if isinstance(result, AsyncIterator):
            result = event_loop.iterate(result, run.hooks)
        if isinstance(result, Iterator):
            messages = _collect(result, run)
        elif isinstance(result, list | tuple):
            messages = [_message(item) for item in result]
        elif isinstance(result, dict | BaseModel):
            messages = [_message(result)]
        else:
            kind = "None" if result is None else f"a value of type {type(result).__name__}"
            raise invalid_reply(f"the function returned {kind}. Return text or a list of messages")
        return Reply(told.without_told(_without_prompt(messages, run)))


def _message(item: object) -> Message:
    if isinstance(item, BaseModel):
        item = item.model_dump(mode="json", exclude_none=True)
    problem = message_problem(item)
    if problem or not isinstance(item, dict):
        raise invalid_reply(f"a message {problem}")
    return dict(item)


def _collect(items: Iterator[object], run: RunningAttempt) -> list[Message]:
    """Stream what a generator yields, and return its messages.

    Pieces of text in a row make one assistant message, unless the generator then yields that message itself.
    """
    messages: list[Message] = []
    pieces: list[str] = []

    def end_text(following: Message | None = None) -> None:
        text = "".join(pieces)
        pieces.clear()
        run.end_message()
        own_text = text_of(following) if following and following["role"] == "assistant" else ""
        if own_text != text:
            if text:
                messages.append({"role": "assistant", "content": text})
            if own_text:
                run.stream(own_text)
                run.end_message()

    try:
        for item in items:
            run.check_cancelled()
            if not isinstance(item, str):
                message = _message(item)
                end_text(message)
                messages.append(message)
            elif item:
                run.stream(item)
                pieces.append(item)
    finally:
        if close := getattr(items, "close", None):
            close()
    end_text()
    return messages


def _without_prompt(messages: list[Message], run: RunningAttempt) -> list[Message]:
    """Drop a leading copy of what the agent was given, or the history would double with every turn."""
    if len(messages) == 1 and messages[0]["role"] == "assistant":
        return messages
    # Frameworks put their own instructions in place of ours.
    own = messages[count_instructions(messages) :]
    history, new = run.history_and_input()
    whole = [*history, *new, *run.so_far()]
    for given in (whole[count_instructions(whole) :], new):
        if given and own[: len(given)] == given:
            return own[len(given) :]
    return messages
