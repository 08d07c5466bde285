"""Every use of LangGraph's and LangChain's private parts.

They have no hook for one run that can answer a tool call, and their callbacks name no object. So a `ToolNode` that a
turn reaches gets two methods of its own, which outside a turn do just what the class's do.
"""

import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from turnlane.engines import event_loop
from turnlane.engines.frameworks.private import check_names

T = TypeVar("T")
# Takes the node, the call, the state that the tool sees and a function that runs it. It blocks.
Answer = Callable[[ToolNode, ToolCall, object, Callable[[], Any]], Any]

answering: ContextVar[Answer | None] = ContextVar("turnlane_langgraph", default=None)

# The channels of a task's writes that say that it has not finished.
ERROR, INTERRUPT, RESUME = "__error__", "__interrupt__", "__resume__"
_FRAMES_TO_THE_CALLER = 12


def check() -> None:
    names = ("prebuilt:ToolNode._run_one", "prebuilt:ToolNode._arun_one", "types:Command._update_as_tuples")
    check_names(
        "langgraph", (f"langgraph.{name}" for name in (*names, "_internal._serde:build_serde_allowlist"))
    )


def pass_calls_on(node: ToolNode) -> None:
    """Make the node hand its calls to whatever `answering` holds. Outside a turn it works as before."""
    vars(node).setdefault("_run_one", partial(_run_one, node))
    vars(node).setdefault("_arun_one", partial(_arun_one, node))


def _run_one(node: ToolNode, call: ToolCall, kind: Any, runtime: Any) -> Any:
    execute = partial(type(node)._run_one, node, call, kind, runtime)
    return answer(node, call, runtime.state, execute) if (answer := answering.get()) else execute()


async def _arun_one(node: ToolNode, call: ToolCall, kind: Any, runtime: Any) -> Any:
    if not (answer := answering.get()):
        return await type(node)._arun_one(node, call, kind, runtime)
    loop = event_loop.current()

    def execute() -> Any:
        if node._wrap_tool_call and not node._awrap_tool_call:
            # LangGraph would run this wrapper, and its tool, on the loop.
            return type(node)._run_one(node, call, kind, runtime)
        return event_loop.run_to_end(type(node)._arun_one(node, call, kind, runtime), loop=loop)

    return await event_loop.in_thread(partial(answer, node, call, runtime.state, execute))


def middleware_of(runnable: object) -> list[Any]:
    return [wrap for name in ("_wrap_tool_call", "_awrap_tool_call") if (wrap := vars(runnable).get(name))]


def with_tools(node: ToolNode, added: list[BaseTool]) -> ToolNode:
    """A node like one that `create_agent` has made, with more tools."""
    tools = [*node.tools_by_name.values(), *added]
    return ToolNode(tools, wrap_tool_call=node._wrap_tool_call, awrap_tool_call=node._awrap_tool_call)


def messages_key(node: ToolNode) -> str:
    return str(vars(node).get("_messages_key", "messages"))


def update_of(command: Command[Any]) -> dict[str, Any]:
    return dict(command._update_as_tuples())


def classes_named_by(graphs: Iterable[Any]) -> set[tuple[str, ...]]:
    build = import_module("langgraph._internal._serde").build_serde_allowlist
    built = (each for each in graphs if hasattr(each, "builder"))
    return {
        name for each in built for name in build(schemas=list(each.builder.schemas), channels=each.channels)
    }


def caller(kind: type[T], methods: tuple[str, ...]) -> T | None:
    """The graph or the model whose method has called the inline callback that is running."""
    frame: Any = sys._getframe(1)
    for _ in range(_FRAMES_TO_THE_CALLER):
        if (frame := frame.f_back) is None:
            break
        if frame.f_code.co_name in methods:
            return found if isinstance(found := frame.f_locals.get("self"), kind) else None
    return None
