"""The tools that an agent's settings add to a framework's own, such as those of `memory = true`."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from turnlane.core.jsonio import Json, copy_json, dumps
from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools.outcomes import ToolError, as_text
from turnlane.engines.tools.toolbox import Tool


class AddedTool(NamedTuple):
    """A tool that the engine adds to its framework's own. Its calls pass the gate like any other's."""

    name: str
    description: str
    schema: Json
    function: Callable[..., Awaitable[str]]


def added_tools(run: RunningAttempt) -> list[AddedTool]:
    return [_added(tool, run) for tool in run.tools.values()]


def _added(tool: Tool, run: RunningAttempt) -> AddedTool:
    async def function(**arguments: Any) -> str:
        try:
            # The memory was read for the prompt, so this does not block.
            return as_text(tool.call(dumps(arguments), run))
        except ToolError as error:
            # If this were raised, a framework would replace the cause with a message of its own.
            return str(error)

    about = tool.definition["function"]
    return AddedTool(tool.name, about["description"], copy_json(about["parameters"]), function)
