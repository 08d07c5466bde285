"""What takes the place of a tool in a replay or a scenario. Only the tool's own work is replaced.

The call still needs a tool of that name, arguments that fit it, and any approval that its rules ask for.
"""

from collections.abc import Callable
from functools import partial

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.matching import fits
from turnlane.core.step import NOT_RECORDED
from turnlane.engines.prompt.sequence import WAITS_FOR_ANSWER
from turnlane.engines.steps.effects import of_kind
from turnlane.engines.steps.transcript import identity
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.delegating import Delegate
from turnlane.engines.tools.function import FunctionTool
from turnlane.engines.tools.holding import NeedsApproval, parse_arguments
from turnlane.engines.tools.outcomes import ToolError
from turnlane.features.approvals.types import WAITING
from turnlane.runtime.state_changes import merge_changes


def stand_in(run: Calling, function: Json, number: int) -> Callable[[], object] | None:
    """Return the function that takes the tool's place, or None if the call is to go its usual way.

    `number` counts the turn's equal calls before this one.
    """
    if run.attempt.recorded_tools is None and not run.attempt.stand_ins:
        return None
    name = function["name"]
    tool, results = run.tools.get(name), _given(run, function)
    # Turnlane's own tools act only through effects, which a replay keeps to itself.
    if not results and (run.attempt.recorded_tools is None or getattr(tool, "is_built_in", False)):
        return _with_recorded_id(run, tool, function, number) if isinstance(tool, Delegate) else None
    results = results or _recorded(run, function)
    if _lacks(run, name) and any(map(_worked, results)):
        return partial(_lacking, name)
    # A framework's tool can ask for approval from within, which only its result shows.
    if not (_is_offered(run, name) or run.agent.keeps_record):
        if tool is None:
            return None
        results = [item for item in results if item["result"] not in WAITING.values()]

    def execute() -> object:
        if isinstance(tool, FunctionTool):
            tool.check(function["arguments"])
        # The second of two equal calls gets the second result, as a poll for a status needs.
        return _act_out(run, results[min(number, len(results) - 1)]) if results else NOT_RECORDED

    return execute


def _with_recorded_id(
    run: Calling, tool: Delegate, function: Json, number: int
) -> Callable[[], object] | None:
    """Return a function that delegates, and gives the task's recorded id.

    A reply may quote that id, and the history has the task's result under it.
    """
    recorded = list(filter(_worked, _recorded(run, function)))

    def execute() -> object:
        tool.call(function["arguments"], run)
        return recorded[number]["result"]

    return execute if number < len(recorded) else None


def unless_lacking(run: Calling, function: Json, own_answer: Callable[[], object]) -> object:
    """Give a framework's own answer to a call, as when it refuses an unknown tool.

    If the recording or scenario has a result of that tool and the agent lacks it, the turn fails instead.
    """
    try:
        return own_answer()
    except ToolError as refusal:
        results = _given(run, function) or _recorded(run, function)
        name = function["name"]
        # If its tools are known only during a turn, the refusal is the one sign that it lacks this one.
        may_lack = name not in run.tools and name not in (run.own_tool_names() or ())
        if may_lack and any(_worked(item) and item["result"] != str(refusal) for item in results):
            _lacking(name)
        raise


def _is_offered(run: Calling, name: str) -> bool:
    return any(each.get("function", {}).get("name") == name for each in run.attempt.client_tools)


def _lacks(run: Calling, name: str) -> bool:
    """Whether the agent is known to have no such tool. That cannot be known of one that adds tools during a turn."""
    if name in run.tools or _is_offered(run, name):
        return False
    own = run.own_tool_names()
    return own is not None and name not in own


def _worked(item: Json) -> bool:
    return not str(item["result"]).startswith("Error")


def _recorded(run: Calling, function: Json) -> list[Json]:
    wanted = identity(function | {"arguments": function["arguments"].replace(run.attempt.id_mark, "")})
    return [item for item in run.attempt.recorded_tools or () if identity(item) == wanted]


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
    """Changes the state and memory, hands over and attaches files, as the tool did."""
    if item["result"] in WAITING.values():
        raise NeedsApproval
    if item["result"] == WAITS_FOR_ANSWER:
        run.ledger.effects.doubt("question")
    if changes := item.get("changes"):
        merge_changes(run.turn.state, changes)
    for key, change in of_kind(item.get("effects") or {}, "memory").items():
        if change and not (change[1:] and "removed" in change[1]):
            run.turn.memory[key] = change[0]
        else:
            run.turn.memory.pop(key, None)
    for (reason,) in of_kind(item.get("effects") or {}, "handover").values():
        run.turn.hand_over(reason)
    for key, file in of_kind(item.get("effects") or {}, "file").items():
        run.ledger.effects.put("file", key, *file)
    return item["result"]


def _lacking(name: str) -> object:
    message = (
        f'The agent called "{name[:100]}", which is not one of its tools. In a live turn that call fails.'
    )
    raise EngineError(message, code="tool_missing")
