"""What can be seen of a graph before it runs, by following the names in its nodes' code."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol

_HELD = ("func", "afunc", "coroutine", "bound", "runnable", "first", "middle", "last", "_awrap_tool_call")
_LIBRARIES = ("langchain", "langgraph", "langsmith", "turnlane.")
# What a middleware has if it defines only the sync method. They raise.
_NOT_ASYNC = ("AgentMiddleware.awrap_model_call", "AgentMiddleware.awrap_tool_call")
_MAX_ITEMS = 500


def tool_names(graph: Any) -> set[str] | None:
    nodes = [part for part in _parts(graph, into_tools=True) if isinstance(part, ToolNode)]
    # Middleware can add tools during a turn.
    if not nodes or any(node._wrap_tool_call or node._awrap_tool_call for node in nodes):
        return None
    return {name for node in nodes for name in node.tools_by_name}


def is_sync_only(graph: Any) -> bool:
    return any(inspect.ismethod(part) and part.__qualname__ in _NOT_ASYNC for part in _parts(graph))


def ungated(graph: Any) -> list[str]:
    parts = _parts(graph)
    gated = {name for part in parts if isinstance(part, ToolNode) for name in part.tools_by_name}
    escaping = set()
    for part in parts:
        if isinstance(part, BaseTool) and part.name not in gated:
            escaping.add(f"the tool {part.name} (in no ToolNode)")
        elif isinstance(part, PregelProtocol) and not isinstance(part, Pregel):
            escaping.add(f"the remote graph {part.get_name()}")
        elif isinstance(part, RunnableBinding):
            escaping.update(_hosted(part.kwargs.get("tools") or ()))
        elif inspect.isfunction(part) and part.__qualname__ == "create_agent.<locals>.amodel_node":
            # It binds its tools anew for each request.
            escaping.update(_hosted(_closure(part).get("default_tools", ())))
    return sorted(escaping)


def _hosted(tools: Any) -> Iterator[str]:
    for tool in tools:
        if isinstance(tool, dict) and not tool.keys() & {
            "function_declarations",
            "input_schema",
            "parameters",
        }:
            kind = tool.get("type") or next(iter(tool), "function")
            if kind not in ("function", "custom", "toolSpec"):
                yield f"the hosted tool {kind}"


def _parts(graph: Any, into_tools: bool = False) -> list[Any]:
    found, waiting = {}, [graph]
    while waiting:
        if id(part := waiting.pop()) not in found:
            found[id(part)] = part
            if into_tools and isinstance(part, ToolNode):
                waiting += part.tools_by_name.values()
            if into_tools or not isinstance(part, BaseTool):
                waiting += _within(part)
    return list(found.values())


def _within(value: Any) -> list[Any]:
    if isinstance(value, Pregel):
        return [node.bound for node in value.nodes.values()]
    if isinstance(value, Runnable):
        return [vars(value).get(name) for name in _HELD]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value) if len(value) < _MAX_ITEMS else []
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        in_library = value.__globals__.get("__name__", "").startswith(_LIBRARIES)
        return [
            *_closure(value).values(),
            *map(value.__globals__.get, () if in_library else _names(value.__code__)),
        ]
    # A node may be an object of the user's that holds its tools.
    return [getattr(value, "__dict__", None)] if callable(value) and not inspect.isclass(value) else []


def _closure(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)
