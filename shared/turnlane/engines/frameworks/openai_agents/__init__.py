"""The openai-agents engine: runs an `agents.Agent`, and all the agents that it reaches."""

from collections.abc import Collection
from typing import Any, cast

from agents import Agent, FunctionTool, RunConfig, Runner, exceptions

from turnlane.config.agents import OpenAIAgentsAgent
from turnlane.core.errors import EngineError
from turnlane.engines.chat import provider_errors
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.frameworks.openai_agents.calls import refuse_pause, target_of, tripped
from turnlane.engines.frameworks.openai_agents.copies import Copies, handoffs_of
from turnlane.engines.frameworks.openai_agents.dialogue import Dialogue
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.tools.outcomes import as_text


class OpenAIAgentsEngine(FrameworkEngine[Agent[Any]]):
    expects = "an agents.Agent"

    def accepts(self, value: object) -> bool:
        return isinstance(value, Agent)

    def tool_names(self, target: Agent[Any]) -> Collection[str] | None:
        agents = _reachable(target)
        handoffs = [each for agent in agents for each in handoffs_of(agent)]
        if any(agent.mcp_servers for agent in agents) or not all(map(target_of, handoffs)):
            return None
        tools = (tool for agent in agents for tool in agent.tools if isinstance(tool, FunctionTool))
        return {tool.name for tool in tools} | {each.tool_name for each in handoffs}

    def ungated(self, target: Agent[Any]) -> list[str]:
        found = set()
        for agent in _reachable(target):
            others = (tool for tool in agent.tools if not isinstance(tool, FunctionTool))
            found |= {f"the built-in tool {tool.name}" for tool in others}
            found |= {f"the handoff {each.tool_name}" for each in handoffs_of(agent) if not target_of(each)}
        return sorted(found)

    async def reply(self, target: Agent[Any], run: RunningAttempt) -> Reply:
        dialogue = Dialogue(run)
        try:
            text = await _final_text(target, dialogue)
        except exceptions.ModelRefusalError as error:
            text = error.refusal
        except exceptions.AgentsException as error:
            if failure := _failure(error, dialogue):
                raise failure from None
            raise
        if not text:
            raise EmptyReply("The model gave no reply.", dialogue.incomplete)
        if text != dialogue.streamed:
            run.end_message()
            text = run.stream(text)
        return Reply([{"role": "assistant", "content": text}], dialogue.incomplete)


async def _final_text(target: Agent[Any], dialogue: Dialogue) -> str:
    run, copies = dialogue.run, Copies(dialogue)
    # The tool of an approved call may belong to an agent that was handed to.
    asker = run.holds.approved_place.get("agent")
    first = next((agent for agent in _reachable(target) if agent.name == asker), target) if asker else target
    result = Runner.run_streamed(
        copies.agent(first),
        dialogue.input,
        context=run.turn,
        max_turns=cast(OpenAIAgentsAgent, run.agent).max_steps,
        run_config=copies.config(RunConfig(tool_not_found_behavior="return_error_to_model")),
    )
    if task := result.run_loop_task:
        # After a cancel nobody reads its error, which asyncio would then log.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        async for _ in result.stream_events():
            pass
    finally:
        result.cancel()
        await copies.close()
    refuse_pause(run, [item.tool_name for item in result.interruptions])
    return "" if result.final_output is None else as_text(result.final_output)


def _failure(error: exceptions.AgentsException, dialogue: Dialogue) -> EngineError | None:
    match error:
        case exceptions.InputGuardrailTripwireTriggered() | exceptions.OutputGuardrailTripwireTriggered():
            return tripped(error.guardrail_result.guardrail)
        case exceptions.MaxTurnsExceeded():
            message = "The model was still calling tools at the last step. Raise the agent's max_steps."
            return EngineError(message, code="max_steps_exceeded")
        case exceptions.ModelTimeoutError():
            return provider_errors.unavailable("The model did not answer in time.")
        case exceptions.ModelBehaviorError() if dialogue.is_final and dialogue.is_structured:
            return EngineError("The reply does not fit the agent's output_type.", code="invalid_output")
    return None


def _reachable(first: Agent[Any]) -> list[Agent[Any]]:
    agents = [first]
    for agent in agents:
        within = (getattr(tool, "_agent_instance", None) for tool in agent.tools)
        for other in (*map(target_of, handoffs_of(agent)), *within):
            if other and not any(other is known for known in agents):
                agents.append(other)
    return agents
