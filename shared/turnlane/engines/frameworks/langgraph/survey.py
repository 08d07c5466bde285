"""What can be seen of a graph before it runs, by following the names in its nodes' code."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType
from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol

from turnlane.engines.frameworks.langgraph import internals

Graph = CompiledStateGraph[Any, Any, Any, Any]

_HELD = ("func", "afunc", "coroutine", "bound", "runnable", "first", "middle", "last")
_LIBRARIES = ("langchain", "langgraph", "langsmith", "turnlane.")
# A middleware that defines only the sync method inherits these async ones, which raise.
_NOT_ASYNC = ("AgentMiddleware.awrap_model_call", "AgentMiddleware.awrap_tool_call")
_MAX_ITEMS = 500
_MODEL_NODES = ("create_agent.<locals>.model_node", "create_react_agent.<locals>.call_model")
_AFTER_THE_MODEL = (".after_model", ".after_agent", "post_model_hook", "generate_structured_response")
# LangChain's own middleware that changes only what a model is asked, or which calls run.
_LEAVE_THE_REPLY = (
    "dynamic_prompt.",
    "ContextEditingMiddleware",
    "HumanInTheLoopMiddleware",
    "ModelCallLimitMiddleware",
    "ModelFallbackMiddleware",
    "ModelRetryMiddleware",
    "TodoListMiddleware",
    "ToolCallLimitMiddleware",
)


class Survey:
    def __init__(self, graph: Any) -> None:
        parts, everything = _parts(graph), _parts(graph, into_tools=True)
        self.graphs: list[Any] = [part for part in everything if isinstance(part, Pregel)]
        self.tool_nodes = [part for part in everything if isinstance(part, ToolNode)]
        self.is_sync_only = any(inspect.ismethod(part) and part.__qualname__ in _NOT_ASYNC for part in parts)
        self.has_breakpoints = any(
            each.interrupt_before_nodes or each.interrupt_after_nodes for each in self.graphs
        )
        self.ungated = _ungated(parts)
        self.reply_node = _reply_node(graph)

    @cached_property
    def serializer(self) -> JsonPlusSerializer:
        """A serializer that restores only the classes that the graphs' schemas name.

        Clients can write a session's state, so it must not be able to name any other class.
        """
        return JsonPlusSerializer(allowed_msgpack_modules=internals.classes_named_by(self.graphs))

    def tool_names(self) -> set[str] | None:
        # Middleware can add tools during a turn.
        if not self.tool_nodes or any(map(internals.middleware_of, self.tool_nodes)):
            return None
        return {name for node in self.tool_nodes for name in node.tools_by_name}

    def nodes_with(self, tool: str) -> list[ToolNode]:
        return [node for node in self.tool_nodes if tool in node.tools_by_name]


def _reply_node(graph: Any) -> str | None:
    """The model's node in a prebuilt agent, if nothing in the agent can replace what that model says."""
    checks = (name for name in graph.nodes if name.endswith(_AFTER_THE_MODEL))
    if any(not name.startswith(_LEAVE_THE_REPLY) for name in checks):
        return None
    for name, node in graph.nodes.items():
        function = getattr(node.bound, "func", None)
        if getattr(function, "__qualname__", "") in _MODEL_NODES:
            wrappers = (
                part for part in _parts(function) if inspect.ismethod(part) and _wraps_the_model(part)
            )
            is_kept = all(each.__qualname__.startswith(_LEAVE_THE_REPLY) for each in wrappers)
            return str(name) if is_kept and not closure(function).get("initial_response_format") else None
    return None


def _wraps_the_model(method: Any) -> bool:
    hooks = (getattr(method.__self__, name, None) for name in ("wrap_model_call", "awrap_model_call"))
    return method in hooks and method.__qualname__ not in _NOT_ASYNC


def _ungated(parts: list[Any]) -> list[str]:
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
            escaping.update(_hosted(closure(part).get("default_tools", ())))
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
        return [*(vars(value).get(name) for name in _HELD), *internals.middleware_of(value)]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value) if len(value) < _MAX_ITEMS else []
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        in_library = value.__globals__.get("__name__", "").startswith(_LIBRARIES)
        return [
            *closure(value).values(),
            *map(value.__globals__.get, () if in_library else _names(value.__code__)),
        ]
    # A node may be an object of the user's that holds its tools.
    return [getattr(value, "__dict__", None)] if callable(value) and not inspect.isclass(value) else []


def closure(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)
