"""Answers a model's tool calls, and saves each finished one so that no later attempt repeats it."""

import json
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean_text, dumps
from turnlane.core.messages import Message, open_tool_calls
from turnlane.core.validation import suggest
from turnlane.engines.failures import describe
from turnlane.engines.prompt.sequence import tool_result
from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools.function import BadArguments, Tool

MAX_PARALLEL_CALLS = 16
MAX_RESULT_CHARACTERS = 1_000_000


class _Outcome(NamedTuple):
    call_id: str
    # None if the call was stopped, or never started.
    text: str | None
    ran: bool = False


class Toolbox:
    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self._tools: dict[str, Tool] = {}
        for tool in map(Tool, functions):
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ConfigError(f'two of its tools are called "{tool.name}". Rename or remove one.')

    def definitions(self, run: RunningAttempt) -> list[Json]:
        if shared := _client_names(run) & self._tools.keys():
            message = f'The agent has its own tool "{min(shared)}". Give the request\'s tool another name.'
            raise EngineError(message, code="tool_name_conflict")
        return [tool.definition for tool in self._tools.values()] + run.attempt.client_tools

    def calls_client(self, message: Message, run: RunningAttempt) -> bool:
        return any(call["function"]["name"] in _client_names(run) for call in message["tool_calls"])

    def answer_open_calls(self, run: RunningAttempt, *, parallel: bool = True) -> bool:
        """Add results to the attempt's progress. False if calls remain, which are the client's to answer."""
        waiting = open_tool_calls(run.progress)
        if not waiting:
            return True
        asked = max(index for index, message in enumerate(run.progress) if message["role"] == "assistant")
        calls = run.progress[asked]["tool_calls"]
        order = [call["id"] for call in calls]
        clients = _client_names(run)
        ours = [call for call in calls if call["id"] in waiting and call["function"]["name"] not in clients]
        if parallel and len(ours) > 1:
            outcomes = self._together(ours, run)
        else:
            outcomes = (self._answer(call, run) for call in ours)
        for call_id, text, ran in outcomes:
            if text is None:
                continue
            results = [*run.progress[asked + 1 :], tool_result(call_id, _storable(text))]
            run.progress[asked + 1 :] = sorted(
                results, key=lambda result: order.index(result["tool_call_id"])
            )
            if ran:
                run.save_progress()
        run.check_cancelled()
        return len(ours) == len(waiting)

    def _together(self, calls: list[Json], run: RunningAttempt) -> Iterator[_Outcome]:
        """A call past the limit starts only when an earlier one's result has been saved."""
        finished: queue.SimpleQueue[_Outcome] = queue.SimpleQueue()

        def start(call: Json) -> None:
            # An executor's threads are joined at exit, so a hung tool would keep the process alive.
            threading.Thread(target=lambda: finished.put(self._answer(call, run)), daemon=True).start()

        for call in calls[:MAX_PARALLEL_CALLS]:
            start(call)
        for following in range(MAX_PARALLEL_CALLS, MAX_PARALLEL_CALLS + len(calls)):
            yield finished.get()
            if following < len(calls):
                start(calls[following])

    def _answer(self, call: Json, run: RunningAttempt) -> _Outcome:
        call_id, name, arguments = call["id"], call["function"]["name"], call["function"]["arguments"]
        if run.hooks.cancelled:
            return _Outcome(call_id, None)
        try:
            if run.attempt.recorded_tools is not None:
                return _Outcome(call_id, _recorded_result(call, run.attempt.recorded_tools, run.progress))
            if name not in self._tools:
                return _Outcome(call_id, f'Error: there is no tool "{name}". {suggest(name, self._tools)}')
            return _Outcome(call_id, self._tools[name].call(arguments, run), ran=True)
        except BadArguments as error:
            return _Outcome(call_id, f"Error: the arguments are not valid: {error}")
        except BaseException as error:
            return _Outcome(call_id, None if run.hooks.cancelled else f"Error: {describe(error)}", ran=True)


def _client_names(run: RunningAttempt) -> set[str]:
    """In a replay, the recording stands in for the client wherever it has that tool's results."""
    names = {tool.get("function", {}).get("name", "") for tool in run.attempt.client_tools}
    return names - {item["name"] for item in run.attempt.recorded_tools or ()}


def _storable(text: str) -> str:
    if len(text) > MAX_RESULT_CHARACTERS:
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n[cut here: the result had {len(text):,} characters]"
    return clean_text(text)


def _recorded_result(call: Json, recorded: list[Json], progress: list[Message]) -> str:
    """The second of two equal calls gets the second recorded result, as a poll for a status needs."""
    wanted = _identity(call["function"])
    results = [item["result"] for item in recorded if _identity(item) == wanted]
    if not results:
        return "Error: this is a replay, and the recording has no result for this call."
    made = [other for message in progress for other in message.get("tool_calls") or ()]
    position = next(index for index, other in enumerate(made) if other is call)
    repeats = sum(_identity(other["function"]) == wanted for other in made[:position])
    result = results[min(repeats, len(results) - 1)]
    return result if isinstance(result, str) else dumps(result)


def _identity(function: Json) -> tuple[str, object]:
    try:
        return function["name"], json.loads(function["arguments"].strip() or "{}")
    except (ValueError, RecursionError):
        return function["name"], function["arguments"]
