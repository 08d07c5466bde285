"""Where an attempt gets between a graph and its models and tools.

LangGraph has no hook for one run that can replace a result, and a node's function may reach any model or graph.
So a few methods of two classes are wrapped. Outside a turn they do just what they did before.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolCall
from langgraph.prebuilt import ToolNode

from turnlane.engines import event_loop
from turnlane.engines.frameworks.langgraph.models import Models
from turnlane.engines.frameworks.langgraph.tools import Tools

current: ContextVar[tuple[Models, Tools] | None] = ContextVar("turnlane_langgraph", default=None)

_run_one, _arun_one = ToolNode._run_one, ToolNode._arun_one


def _gated(node: ToolNode, call: ToolCall, kind: Any, runtime: Any) -> Any:
    execute = partial(_run_one, node, call, kind, runtime)
    return attempt[1].answer(call, runtime.state, execute) if (attempt := current.get()) else execute()


async def _agated(node: ToolNode, call: ToolCall, kind: Any, runtime: Any) -> Any:
    if not (attempt := current.get()):
        return await _arun_one(node, call, kind, runtime)
    loop = event_loop.current()

    def execute() -> Any:
        if node._wrap_tool_call and not node._awrap_tool_call:
            # LangGraph would run this wrapper, and its tool, on the loop.
            return _run_one(node, call, kind, runtime)
        return event_loop.run_to_end(_arun_one(node, call, kind, runtime), loop=loop)

    return await event_loop.in_thread(partial(attempt[1].answer, call, runtime.state, execute))


def _stand_in(model: BaseChatModel, arguments: tuple[Any, ...], options: dict[str, Any]) -> BaseChatModel:
    if not (attempt := current.get()):
        return model
    given: Any = arguments[0] if arguments else options.get("input", options.get("messages"))
    is_batch = isinstance(given, list) and given and isinstance(given[0], list)
    return attempt[0].stand_in(
        model, model._convert_input(given[0] if is_batch else given).to_messages(), options
    )


def _with_stand_in(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(model: BaseChatModel, /, *arguments: Any, **options: Any) -> Any:
        return method(_stand_in(model, arguments, options), *arguments, **options)

    return call


for _name, _method in (("_run_one", _gated), ("_arun_one", _agated)):
    setattr(ToolNode, _name, _method)
for _name in ("generate", "agenerate", "stream", "astream"):
    setattr(BaseChatModel, _name, _with_stand_in(getattr(BaseChatModel, _name)))
