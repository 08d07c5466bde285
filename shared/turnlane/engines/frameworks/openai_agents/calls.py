"""Copies of the SDK's tools and handoffs whose calls pass the gate."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from agents import Agent, FunctionTool, Handoff, ItemHelpers, RunContextWrapper
from agents.exceptions import ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from turnlane.core.errors import EngineError
from turnlane.core.step import NOT_RECORDED
from turnlane.engines.frameworks.base import as_failure
from turnlane.engines.frameworks.openai_agents import internals
from turnlane.engines.frameworks.openai_agents.dialogue import Dialogue
from turnlane.engines.frameworks.openai_agents.items import text_of_output
from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools import gate
from turnlane.engines.tools.outcomes import ToolError, as_text


def tripped(guardrail: Any) -> EngineError:
    return EngineError(f'The guardrail "{guardrail.get_name()}" stopped the turn.', code="guardrail_tripped")


def gated_tool(tool: FunctionTool, dialogue: Dialogue) -> FunctionTool:
    """Copy a tool so that its calls pass the gate.

    Guardrails, the time limit and the output's schema apply within the step, so what is saved has passed them.
    """
    run = dialogue.run

    async def invoke(context: ToolContext[Any], arguments: str) -> object:
        stops: list[EngineError] = []
        own: list[object] = []

        async def execute() -> str:
            try:
                own[:] = await _execute(tool, context, run)
                return str(own[0])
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
            finally:
                dialogue.context.keep()

        call = dialogue.call(context.tool_call_id)
        if (text := dialogue.result(call)) is not None:
            return text
        asks = await internals.needs_approval(tool, context) and not run.holds.is_approved(call["id"])
        within = {"within": True} if run.ledger.parent else {}
        run.holds.note_place(call, {"agent": context.agent and context.agent.name, **within})
        text = await gate.apass_through(run, call, execute, asks=asks, repeatable=internals.is_agent(tool))
        if stops:
            raise run.stop(stops[0])
        if own and own[0] == text and not tool.output_json_schema:
            dialogue.as_returned.add(context.tool_call_id)
            return own[1]
        return text

    outer = copy.copy(tool)
    outer.on_invoke_tool, outer.needs_approval = invoke, False
    outer.tool_input_guardrails = outer.tool_output_guardrails = outer.timeout_seconds = None
    internals.drop_output_schema(outer)
    return outer


async def _execute(tool: FunctionTool, context: Any, run: RunningAttempt) -> tuple[str, object]:
    """Run the tool, and return its result both as text for the transcript and as the tool gave it."""

    async def fail(context: RunContextWrapper[Any], error: Exception) -> str:
        run.check_cancelled()
        failure = as_failure(error) if internals.is_agent(tool) else error
        if isinstance(failure, EngineError) and (failure.retryable or not internals.is_agent(tool)):
            raise failure
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        raise error if text is None else ToolError(text)

    if (refusal := await internals.refusal_by_guardrails(tool, context)) is not None:
        raise ToolError(refusal)
    inner = set_function_tool_failure_error_function(copy.copy(tool), fail)
    output = await invoke_function_tool(
        function_tool=inner, context=context, arguments=context.tool_arguments
    )
    if internals.inner_interruptions(context):
        raise ToolError("Error: this agent's built-in tool needs an approval that cannot be asked for here.")
    output = await internals.after_guardrails(tool, context, output)
    sent: Any = ItemHelpers.tool_call_output_item(context.tool_call, output)["output"]
    return as_text(output) if isinstance(sent, str) else text_of_output(sent), output


def gated_handoff(
    handoff: Handoff[Any, Any], dialogue: Dialogue, prepare: Callable[[Agent[Any]], Agent[Any]]
) -> Handoff[Any, Any]:
    run, target = dialogue.run, internals.target_of(handoff)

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
            finally:
                dialogue.context.keep()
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
