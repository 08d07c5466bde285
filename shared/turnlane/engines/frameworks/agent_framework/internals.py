"""Every use of the framework's private parts."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import agent_framework as af

from turnlane.engines.frameworks.private import check_names, incompatible

_CATEGORIZE = "agent_framework._middleware:categorize_middleware"
_AS_TOOL_SETTINGS = ("arg_name", "stream_callback", "propagate_session")


def check() -> None:
    check_names("agent-framework-core", [_CATEGORIZE])
    agent: Any = type("Probe", (af.BaseAgent,), {"run": lambda *_, **__: None})(name="probe")
    if not {"self", *_AS_TOOL_SETTINGS} <= _as_tool_arguments(agent.as_tool()).keys():
        raise incompatible("agent-framework-core", "agent in the closure of as_tool")


def agent_behind(tool: object) -> object:
    """The agent that a tool from `as_tool` runs."""
    return _as_tool_arguments(tool).get("self")


def with_agent(tool: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a tool from `as_tool` that runs the changed agent."""
    given, tool = _as_tool_arguments(tool), copy.copy(tool)
    settings = {name: given[name] for name in _AS_TOOL_SETTINGS}
    tool.func = change(given["self"]).as_tool(name=tool.name, **settings).func
    return tool


def around_the_model(middleware: Sequence[Any]) -> list[Any]:
    """The agent and chat middleware among these."""
    kinds = resolve_name(_CATEGORIZE)(middleware)
    return [*kinds["agent"], *kinds["chat"]]


def is_of_arguments(error: Exception) -> bool:
    return type(error).__name__ == "_FunctionArgumentValidationError"


def _as_tool_arguments(tool: object) -> Mapping[str, Any]:
    # The framework keeps the agent and its settings only in this function's closure.
    function: Any = getattr(tool, "func", None)
    is_agent = getattr(function, "__qualname__", "").startswith("BaseAgent.as_tool.")
    return inspect.getclosurevars(function).nonlocals if is_agent else {}
