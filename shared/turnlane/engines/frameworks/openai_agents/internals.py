"""Every use of the SDK's private parts. It has no hook for one run that can answer a call or reach an inner agent."""

import copy
from collections.abc import AsyncIterator, Callable
from pkgutil import resolve_name
from types import CellType, FunctionType
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, OpenAIChatCompletionsModel, RunConfig

from turnlane.engines.frameworks.private import check_names, incompatible

_EXECUTION, _STATE = "agents.run_internal.tool_execution", "agents.agent_tool_state"
_NAMES = (
    *(f"{_EXECUTION}:_execute_tool_{side}_guardrails" for side in ("input", "output")),
    f"{_EXECUTION}:function_needs_approval",
    *(f"{_STATE}:{name}" for name in ("get_agent_tool_state_scope", "peek_agent_tool_run_result")),
    *(
        f"agents:FunctionTool.{name}"
        for name in ("_agent_instance", "_is_agent_tool", "_output_type_adapter")
    ),
    "agents:FunctionTool._resolve_agent_tool_run_config",
    "agents:Handoff._agent_ref",
    "agents:OpenAIChatCompletionsModel._fetch_response",
    "openai._models:construct_type",
)


def check() -> None:
    check_names("openai-agents", _NAMES)
    agent, other = Agent[Any](name="one"), Agent[Any](name="other")
    swapped = with_agent(agent.as_tool("ask", "Ask."), lambda _: other, lambda config: config)
    if not _closes_over(getattr(swapped.on_invoke_tool, "_invoke_tool_impl", None), other):
        raise incompatible("openai-agents", "agent in the closure of as_tool")


def agent_behind(tool: object) -> Any:
    return getattr(tool, "_agent_instance", None)


def is_agent(tool: FunctionTool) -> bool:
    return tool._is_agent_tool


def target_of(handoff: Handoff[Any, Any]) -> Any:
    """Return the handoff's agent, or None if `handoff()` did not make it, so that it chooses one when it is called."""
    return handoff._agent_ref and handoff._agent_ref()


def drop_output_schema(tool: FunctionTool) -> None:
    tool.output_json_schema = tool._output_type_adapter = None


async def needs_approval(tool: FunctionTool, context: Any) -> bool:
    wanted = await resolve_name(f"{_EXECUTION}:function_needs_approval")(tool, context, context.tool_call)
    return bool(wanted.outcome != "invoke")


async def refusal_by_guardrails(tool: FunctionTool, context: Any) -> Any:
    check = resolve_name(f"{_EXECUTION}:_execute_tool_input_guardrails")
    return await check(
        func_tool=tool, tool_context=context, agent=context.agent, tool_input_guardrail_results=[]
    )


async def after_guardrails(tool: FunctionTool, context: Any, output: object) -> Any:
    check = resolve_name(f"{_EXECUTION}:_execute_tool_output_guardrails")
    about = {"func_tool": tool, "tool_context": context, "agent": context.agent}
    return (await check(**about, real_result=output, tool_output_guardrail_results=[])).output


def inner_interruptions(context: Any) -> list[Any]:
    scope = resolve_name(f"{_STATE}:get_agent_tool_state_scope")(context)
    nested = resolve_name(f"{_STATE}:peek_agent_tool_run_result")(context.tool_call, scope_id=scope)
    return list(nested.interruptions) if nested else []


def unchecked(kind: Any, value: object) -> Any:
    """An object of the `openai` package, built as its client builds a response."""
    return resolve_name("openai._models:construct_type")(type_=kind, value=value)


def with_agent(
    tool: FunctionTool,
    change: Callable[[Agent[Any]], Agent[Any]],
    configure: Callable[[RunConfig], RunConfig],
) -> FunctionTool:
    """Copy a tool from `as_tool` so that it runs the changed agent and settings.

    Any other tool is returned as it is. `as_tool` reads both only from a closure, so the closure is rebuilt.
    """
    if not (inner := tool._agent_instance) or not tool._resolve_agent_tool_run_config:
        return tool
    swaps: dict[int, object] = {id(inner): change(inner)}
    if config := tool._resolve_agent_tool_run_config(None):
        swaps[id(config)] = configure(config)
    tool = copy.copy(tool)
    invoker: Any = tool.on_invoke_tool
    invoker._invoke_tool_impl = _swapped(getattr(invoker, "_invoke_tool_impl", None), swaps)
    return tool


def pass_on_private_methods(model: Model, wrapper: Model) -> None:
    for name in ("_get_request_settings", "_cleanup_on_run_end"):
        if hasattr(model, name):
            setattr(wrapper, name, getattr(model, name))


def url_of(model: object) -> object:
    return getattr(getattr(model, "_client", None), "base_url", None)


def noting_finish(model: Any, reasons: list[str]) -> Any:
    """Copy a chat-completions model so that it adds each finish_reason to `reasons`.

    The SDK hides why a completion ended, and treats one that was cut off as complete.
    """
    if not isinstance(model, OpenAIChatCompletionsModel):
        return model

    async def noted(chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for chunk in chunks:
            reasons.extend(choice.finish_reason for choice in chunk.choices or () if choice.finish_reason)
            yield chunk

    async def fetch(*arguments: Any, **keywords: Any) -> Any:
        response, stream = await model._fetch_response(*arguments, **keywords)
        stream._iterator = noted(stream._iterator)
        return response, stream

    watched: Any = copy.copy(model)
    watched._fetch_response = fetch
    return watched


def _cells(value: object) -> tuple[CellType, ...]:
    is_sdks = isinstance(value, FunctionType) and value.__module__ == Agent.__module__
    return (is_sdks and getattr(value, "__closure__", None)) or ()


def _swapped(value: Any, swaps: dict[int, object]) -> Any:
    """Copy one of the SDK's functions, with the objects in its closure replaced by those in `swaps`."""
    if not (cells := tuple(CellType(_swapped(cell.cell_contents, swaps)) for cell in _cells(value))):
        return swaps.get(id(value), value)
    function = FunctionType(value.__code__, value.__globals__, value.__name__, value.__defaults__, cells)
    function.__kwdefaults__, function.__module__ = value.__kwdefaults__, value.__module__
    return function


def _closes_over(value: object, wanted: object) -> bool:
    return value is wanted or any(_closes_over(cell.cell_contents, wanted) for cell in _cells(value))
