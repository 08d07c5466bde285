"""The tools that an agent's settings name."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json
from turnlane.engines.control import Control
from turnlane.engines.tools.function import FunctionTool


class Tool(Protocol):
    name: str
    # In chat-completions format.
    definition: Json
    # Whether the tool says of itself that a call is safe to repeat. A rule overrules it.
    repeatable: bool

    def call(self, arguments: str, run: Control) -> object: ...


class ToolServer(Protocol):
    def list_tools(self, run: Control) -> Sequence[Tool]: ...


class Toolbox:
    def __init__(
        self,
        functions: Sequence[Callable[..., Any]] = (),
        servers: Sequence[ToolServer] = (),
        made: Sequence[Tool] = (),
    ) -> None:
        self.servers = servers
        self.functions: dict[str, Tool] = {}
        for tool in (*map(FunctionTool, functions), *made):
            if self.functions.setdefault(tool.name, tool) is not tool:
                raise ConfigError(f'two of its tools are called "{tool.name}". Rename or remove one.')

    def open(self, run: Control) -> dict[str, Tool]:
        """The tools of one attempt. Servers are asked each time, since their tools can change."""
        tools = dict(self.functions)
        for tool in (tool for server in self.servers for tool in server.list_tools(run)):
            if tools.setdefault(tool.name, tool) is not tool:
                message = f'Two of the agent\'s tools are called "{tool.name}". Leave one out with `only`.'
                raise EngineError(message, code="tool_name_conflict")
        return tools
