"""What takes the place of a tool in a replay or a scenario. Only the tool's own work is replaced.

The call still needs a tool of that name, arguments that fit it, and any approval that its rules ask for.
"""

from collections.abc import Callable
from functools import partial

from turnlane.config.agents import FrameworkAgent
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.matching import fits
from turnlane.core.step import NO_SUCH_TOOL, NOT_RECORDED
from turnlane.engines.steps.effects import of_kind
from turnlane.engines.steps.transcript import identity
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.function import FunctionTool
from turnlane.engines.tools.holding import NeedsApproval, parse_arguments
from turnlane.features.approvals.types import WAITING
from turnlane.runtime.state_changes import merge_changes


def stand_in(run: Calling, function: Json, number: int) -> Callable[[], object] | None:
    """None if the call may take its usual way. `number` counts the turn's equal calls before it."""
    if run.attempt.recorded_tools is None and not run.attempt.stand_ins:
        return None
    name = function["name"]
    tool, results = run.tools.get(name), _given(run, function)
    if not results:
        # Turnlane's own tools act only through effects, which a replay keeps to itself.
        if run.attempt.recorded_tools is None or (isinstance(tool, FunctionTool) and tool.is_built_in):
            return None
        wanted = identity(function)
        results = [item for item in run.attempt.recorded_tools if identity(item) == wanted]
    is_offered = any(each.get("function", {}).get("name") == name for each in run.attempt.client_tools)
    # Only a framework knows its own tools, and those can ask for approval from within.
    if not (is_offered or isinstance(run.agent, FrameworkAgent)):
        if tool is None:
            worked = any(not str(item["result"]).startswith(NO_SUCH_TOOL) for item in results)
            return partial(_lacking, name) if worked else None
        results = [item for item in results if item["result"] not in WAITING.values()]

    def execute() -> object:
        if isinstance(tool, FunctionTool):
            tool.check(function["arguments"])
        # The second of two equal calls gets the second result, as a poll for a status needs.
        return _act_out(run, results[min(number, len(results) - 1)]) if results else NOT_RECORDED

    return execute


def _given(run: Calling, function: Json) -> list[Json]:
    """A scenario's first stand-in that fits the call, and any others for the same arguments."""
    arguments = parse_arguments(function["arguments"]) or {}
    fitting = [
        item
        for item in run.attempt.stand_ins
        if item["name"] == function["name"] and fits(arguments, item["arguments"])
    ]
    return [item for item in fitting if item["arguments"] == fitting[0]["arguments"]]


def _act_out(run: Calling, item: Json) -> object:
    """Changes the state and memory, and hands over, as the tool did."""
    if item["result"] in WAITING.values():
        raise NeedsApproval
    if changes := item.get("changes"):
        merge_changes(run.turn.state, changes)
    for key, change in of_kind(item.get("effects") or {}, "memory").items():
        if change and not (change[1:] and "removed" in change[1]):
            run.turn.memory[key] = change[0]
        else:
            run.turn.memory.pop(key, None)
    for (reason,) in of_kind(item.get("effects") or {}, "handover").values():
        run.turn.hand_over(reason)
    return item["result"]


def _lacking(name: str) -> object:
    message = (
        f'The agent called "{name[:100]}", which is not one of its tools. In a live turn that call fails.'
    )
    raise EngineError(message, code="tool_missing")
