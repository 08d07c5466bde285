"""Offering a model the tools that an agent's settings name, and answering its calls to them."""

import queue
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.validation import suggest
from turnlane.engines.event_loop import start_thread
from turnlane.engines.tool_names import name_for_model
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.gate import pass_through
from turnlane.engines.tools.outcomes import ToolError

MAX_PARALLEL_CALLS = 16


def definitions(run: Calling) -> list[Json]:
    own_names = _own_names(run)
    if shared := client_names(run) & (run.tools.keys() | own_names.keys()):
        message = f'The agent has its own tool "{min(shared)}". Give the request\'s tool another name.'
        raise EngineError(message, code="tool_name_conflict")
    offered = [_named(run.tools[own].definition, {own: shown}) for shown, own in own_names.items()]
    return offered + run.attempt.client_tools


def with_own_names(run: Calling, calling: Message) -> Message:
    """Rename a model's calls from the names that it was shown to the tools' own, as `tool_rules` has them."""
    return _renamed(calling, _own_names(run))


def with_shown_names(run: Calling, prompt: list[Message]) -> list[Message]:
    """Rename the calls in a prompt from the tools' own names to those that `definitions` shows."""
    names = {own: shown for shown, own in _own_names(run).items() if own != shown}
    return [_renamed(message, names) for message in prompt] if names else prompt


def _own_names(run: Calling) -> dict[str, str]:
    """The name of each tool, by the name that a model is shown."""
    names: dict[str, str] = {}
    for own in run.tools:
        if (other := names.setdefault(name_for_model(own), own)) != own:
            message = f'A model cannot tell the tools "{other}" and "{own}" apart. Leave one out with `only`.'
            raise EngineError(message, code="tool_name_conflict")
    return names


def _renamed(message: Message, names: Mapping[str, str]) -> Message:
    calls = message.get("tool_calls")
    return message | {"tool_calls": [_named(call, names) for call in calls]} if calls else message


def _named(tool_or_call: Json, names: Mapping[str, str]) -> Json:
    function = tool_or_call["function"]
    if (name := names.get(function["name"], function["name"])) == function["name"]:
        return tool_or_call
    return tool_or_call | {"function": function | {"name": name}}


def client_names(run: Calling) -> set[str]:
    """Return the names of the tools that the client runs.

    In a replay, the recording stands in for the client wherever it has that tool's results.
    """
    names = {tool.get("function", {}).get("name", "") for tool in run.attempt.client_tools}
    return names - {item["name"] for item in run.attempt.recorded_tools or ()}


def executor(run: Calling, call: Json) -> Callable[[], object]:
    # The tools are listed before the call starts, so that a server that is down does not look like a call that was
    # cut off.
    tools, function = run.tools, call["function"]

    def execute() -> object:
        if (name := function["name"]) not in tools:
            raise ToolError(f'Error: there is no tool "{name}". {suggest(name, tools)}')
        return tools[name].call(function["arguments"], run)

    return execute


def answer_open_calls(run: Calling, *, parallel: bool = True) -> bool:
    """Run the calls that have no result. False if some remain, which the client must answer."""
    _, calling = run.transcript.unanswered()
    waiting = [call for call in (calling or {}).get("tool_calls", ()) if run.transcript.result(call) is None]
    ours = [call for call in waiting if call["function"]["name"] not in client_names(run)]
    work = [partial(pass_through, run, call, executor(run, call)) for call in ours]
    if parallel and len(work) > 1:
        _together(work)
    else:
        for answer in work:
            answer()
    run.check_cancelled()
    return len(ours) == len(waiting)


def _together(work: Sequence[Callable[[], object]]) -> None:
    """Run the calls in parallel. It waits for all of them, even after one has failed, so that each is saved."""
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    errors = []
    for index in range(len(work) + MAX_PARALLEL_CALLS):
        if index >= MAX_PARALLEL_CALLS:
            errors.append(ended.get())
        if index < len(work):
            start_thread(work[index]).add_done_callback(lambda done: ended.put(done.exception()))
    if error := next(filter(None, errors), None):
        raise error
