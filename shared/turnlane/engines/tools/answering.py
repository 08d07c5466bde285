"""Offering a model the tools that an agent's settings name, and answering its calls to them."""

import queue
from collections.abc import Callable, Sequence
from functools import partial

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.validation import suggest
from turnlane.engines.event_loop import start_thread
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.gate import pass_through
from turnlane.engines.tools.outcomes import ToolError

MAX_PARALLEL_CALLS = 16


def definitions(run: Calling) -> list[Json]:
    if shared := client_names(run) & run.tools.keys():
        message = f'The agent has its own tool "{min(shared)}". Give the request\'s tool another name.'
        raise EngineError(message, code="tool_name_conflict")
    return [tool.definition for tool in run.tools.values()] + run.attempt.client_tools


def client_names(run: Calling) -> set[str]:
    """In a replay, the recording stands in for the client wherever it has that tool's results."""
    names = {tool.get("function", {}).get("name", "") for tool in run.attempt.client_tools}
    return names - {item["name"] for item in run.attempt.recorded_tools or ()}


def executor(run: Calling, call: Json) -> Callable[[], object]:
    # Listed now: a server that is down must not look like a call that was started.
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
    """Waits for all, even after one has failed, so that each is saved."""
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    errors = []
    for index in range(len(work) + MAX_PARALLEL_CALLS):
        if index >= MAX_PARALLEL_CALLS:
            errors.append(ended.get())
        if index < len(work):
            start_thread(work[index]).add_done_callback(lambda done: ended.put(done.exception()))
    if error := next(filter(None, errors), None):
        raise error
