"""Copies of the SDK's tools and handoffs whose calls pass the gate."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from agents import Agent, FunctionTool, Handoff, ItemHelpers, RunContextWrapper
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.exceptions import ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered
from agents.run_internal import tool_execution
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from turnlane.core.errors import EngineError
from turnlane.engines.frameworks.base import as_failure
from turnlane.engines.frameworks.openai_agents.dialogue import Dialogue
from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools import gate
from turnlane.engines.tools.holding import unsupported_pause
from turnlane.engines.tools.outcomes import NOT_RECORDED, ToolError, as_text


def refuse_pause(run: RunningAttempt, tool_names: list[str | None]) -> None:
    if tool_names:
        names = ", ".join(map(str, tool_names))
        raise unsupported_pause(
            run, f"The tool {names} asked for approval out of the gate's reach, and was not run"
        )


def tripped(guardrail: Any) -> EngineError:
    return EngineError(f'The guardrail "{guardrail.get_name()}" stopped the turn.', code="guardrail_tripped")


def gated_tool(tool: FunctionTool, dialogue: Dialogue) -> FunctionTool:
    """Guardrails, the time limit and the output's schema apply within the step, so what is saved has passed them."""
    run = dialogue.run

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        stops: list[EngineError] = []

        async def execute() -> str:
            try:
                return await _execute(tool, context, run)
            except (ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered) as error:
                # The tool may have run, so the call gets a result before the turn ends.
                stops.append(tripped(error.guardrail))
                ran = isinstance(error, ToolOutputGuardrailTripwireTriggered)
                what = (
                    "This call was made, but a guardrail withheld its result"
                    if ran
                    else "A guardrail refused this call"
                )
                raise ToolError(f"Error: {what}.") from None

        call = dialogue.call(context.tool_call_id)
        if (text := dialogue.result(call)) is not None:
            return text
        assert context.tool_call
        wanted = await tool_execution.function_needs_approval(tool, context, context.tool_call)
        asks = wanted.outcome != "invoke" and not run.holds.is_approved(call["id"])
        run.holds.note_place(call, {"agent": context.agent and context.agent.name})
        text = await gate.apass_through(run, call, execute, asks=asks, repeatable=tool._is_agent_tool)
        if stops:
            raise run.stop(stops[0])
        return text

    outer = copy.copy(tool)
    outer.on_invoke_tool, outer.needs_approval = invoke, False
    outer.tool_input_guardrails = outer.tool_output_guardrails = outer.timeout_seconds = None
    outer.output_json_schema = outer._output_type_adapter = None
    return outer


async def _execute(tool: FunctionTool, context: Any, run: RunningAttempt) -> str:
    async def fail(context: RunContextWrapper[Any], error: Exception) -> str:
        run.check_cancelled()
        failure = as_failure(error) if tool._is_agent_tool else error
        if isinstance(failure, EngineError) and (failure.retryable or not tool._is_agent_tool):
            raise failure
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        raise error if text is None else ToolError(text)

    checks: dict[str, Any] = {"func_tool": tool, "tool_context": context, "agent": context.agent}
    refusal = await tool_execution._execute_tool_input_guardrails(**checks, tool_input_guardrail_results=[])
    if refusal is not None:
        raise ToolError(refusal)
    inner = set_function_tool_failure_error_function(copy.copy(tool), fail)
    output = await invoke_function_tool(
        function_tool=inner, context=context, arguments=context.tool_arguments
    )
    if nested := peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context)):
        refuse_pause(run, [item.tool_name for item in nested.interruptions])
    checked = await tool_execution._execute_tool_output_guardrails(
        **checks, real_result=output, tool_output_guardrail_results=[]
    )
    parts: Any = ItemHelpers.tool_call_output_item(context.tool_call, checked.output)["output"]
    if isinstance(parts, str):
        # As JSON, where the SDK would use str(): it may be the reply, or have a schema.
        return as_text(checked.output)
    return "\n".join(part.get("text", "[An image or a file was left out.]") for part in parts)


def target_of(handoff: Handoff[Any, Any]) -> Any:
    """None for one that `handoff()` did not make, which chooses its agent when it is called."""
    return handoff._agent_ref and handoff._agent_ref()


def gated_handoff(
    handoff: Handoff[Any, Any], dialogue: Dialogue, prepare: Callable[[Agent[Any]], Agent[Any]]
) -> Handoff[Any, Any]:
    run, target = dialogue.run, target_of(handoff)

    async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        chosen = target

        async def execute() -> str:
            nonlocal chosen
            try:
                chosen = await handoff.on_invoke_handoff(context, arguments)
            except Exception as error:
                if handoff.failure_error_function is None or isinstance(error, EngineError):
                    raise
                raise ToolError(await _value(handoff.failure_error_function(context, error))) from None
            return handoff.get_transfer_message(chosen)

        call = dialogue.latest_call(handoff.tool_name)
        if (text := dialogue.result(call)) is None:
            text = await gate.apass_through(run, call, execute)
        if chosen is None and text.startswith('{"assistant"'):
            await execute()
        # A replay may hand off where its recording did not.
        if chosen is None or text not in (handoff.get_transfer_message(chosen), NOT_RECORDED):
            raise ToolError(text)
        return prepare(chosen)

    async def is_enabled(context: RunContextWrapper[Any], agent: Any) -> bool:
        enabled = handoff.is_enabled
        if dialogue.was_called(handoff.tool_name):
            return True
        return bool(await _value(enabled(context, agent)) if callable(enabled) else enabled)

    outer = copy.copy(handoff)
    outer.on_invoke_handoff, outer.failure_error_function = invoke, lambda _, error: str(error)
    if callable(handoff.is_enabled):
        outer.is_enabled = is_enabled
    return outer


async def _value(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
