"""What an agent is made of: its tools, and the agents behind them."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeGuard

import agent_framework as af

AnyAgent: TypeAlias = "af.Agent[Any]"


def is_supported(value: object) -> TypeGuard[AnyAgent]:
    layers = (af.FunctionInvocationLayer, af.ChatMiddlewareLayer)
    return isinstance(value, af.Agent) and all(isinstance(value.client, layer) for layer in layers)


def tools_of(agent: AnyAgent) -> list[Any]:
    return list(agent.default_options.get("tools") or ())


def agent_behind(tool: object) -> object:
    """The agent that a tool from `as_tool` runs."""
    return _as_tool_arguments(tool).get("self")


def with_agent(tool: Any, change: Callable[[AnyAgent], AnyAgent]) -> Any:
    """A copy of a tool from `as_tool` that runs the changed agent. Any other tool is returned as it is."""
    given = _as_tool_arguments(tool)
    if not is_supported(agent := given.get("self")):
        return tool
    settings = {name: given[name] for name in ("arg_name", "stream_callback", "propagate_session")}
    tool = copy.copy(tool)
    tool.func = change(agent).as_tool(name=tool.name, **settings).func
    return tool


def _as_tool_arguments(tool: object) -> Mapping[str, Any]:
    # The framework keeps the agent and its settings only in this function's closure.
    function: Any = getattr(tool, "func", None)
    is_agent = getattr(function, "__qualname__", "").startswith("BaseAgent.as_tool.")
    return inspect.getclosurevars(function).nonlocals if is_agent else {}


def agents_within(agent: AnyAgent) -> Iterator[AnyAgent]:
    yield agent
    for inner in filter(is_supported, map(agent_behind, tools_of(agent))):
        yield from agents_within(inner)


def escaping(agent: AnyAgent) -> Iterator[str]:
    for tool in (tool for each in agents_within(agent) for tool in tools_of(each)):
        if not isinstance(tool, af.FunctionTool):
            kind = tool.get("type") if isinstance(tool, Mapping) else getattr(tool, "type", None)
            if kind != "function":
                yield f"the hosted tool {kind or type(tool).__name__}"
        elif (inner := agent_behind(tool)) and not is_supported(inner):
            yield f"the tools of the {type(inner).__name__} behind {tool.name}"
