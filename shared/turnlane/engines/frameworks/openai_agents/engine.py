"""Runs an `agents.Agent`, and all the agents that it reaches."""

from collections.abc import Collection
from functools import partial
from typing import Any, cast

from agents import Agent, FunctionTool, RunConfig, Runner, RunResultStreaming, RunState, exceptions

from turnlane.config.agents import OpenAIAgentsAgent
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, dumps
from turnlane.engines import event_loop, provider_errors
from turnlane.engines.frameworks import provider_approvals, replies
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.frameworks.openai_agents import internals, lasting
from turnlane.engines.frameworks.openai_agents.calls import tripped
from turnlane.engines.frameworks.openai_agents.copies import Copies, handoffs_of
from turnlane.engines.frameworks.openai_agents.dialogue import Dialogue
from turnlane.engines.frameworks.openai_agents.internals import target_of
from turnlane.engines.frameworks.openai_agents.items import Dialect
from turnlane.engines.frameworks.record import Record
from turnlane.engines.imports import Importer
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.steps.transcript import new_call


class OpenAIAgentsEngine(FrameworkEngine[Agent[Any]]):
    expects = "an agents.Agent"
    dialect = Dialect()

    def __init__(self, agent: OpenAIAgentsAgent, importer: Importer) -> None:
        internals.check()
        super().__init__(agent, importer)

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

    def reply(self, target: Agent[Any], run: RunningAttempt, record: Record) -> Reply:
        context = self.context(run, lasting.declared_context(_reachable(target)))
        provider_approvals.await_approved(run)
        dialogue = Dialogue(run, record, lasting.LastingContext(run, context))
        try:
            result = event_loop.wait_for(_run(target, dialogue, context), run.hooks)
            output, items = result.final_output, result.to_input_list()
        except exceptions.ModelRefusalError as error:
            output, items = error.refusal, None
        except exceptions.AgentsException as error:
            if failure := _failure(error, dialogue):
                raise failure from None
            raise
        dialogue.context.keep()
        records = (
            record.after_run(dialogue.opening, cast(list[Json], replies.as_json(items))) if items else None
        )
        return replies.with_output(
            run, output, records, streamed=dialogue.streamed, incomplete=dialogue.incomplete
        )


async def _run(target: Agent[Any], dialogue: Dialogue, context: object) -> RunResultStreaming:
    run = dialogue.run
    # The tool of an approved call may belong to an agent that was handed to, or to one within a tool.
    place = run.holds.approved_place
    asker = _asker(run, _reachable(target))
    speaker = _named(lasting.last_agent(run), _reachable(target, into_tools=False)) or target
    copies = Copies(dialogue, asker if place.get("within") else None)
    first = copies.agent(speaker if place.get("within") else asker or speaker)
    start = partial(
        Runner.run_streamed,
        first,
        max_turns=cast(OpenAIAgentsAgent, run.agent).max_steps,
        run_config=copies.config(RunConfig(tool_not_found_behavior="return_error_to_model")),
    )
    result = start(dialogue.input, context=context)
    try:
        while await _has_stopped_to_ask(result):
            result = start(await _with_decisions(run, result))
        return result
    finally:
        name = result.current_agent.name
        result.cancel()
        await copies.close()
        if result.final_output is not None or run.holds.is_turn_over:
            lasting.keep_last_agent(run, None if name == target.name else name)


async def _has_stopped_to_ask(result: RunResultStreaming) -> bool:
    if task := result.run_loop_task:
        # After a cancel nobody reads its error, which asyncio would then log.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
    async for _ in result.stream_events():
        pass
    return bool(result.interruptions)


async def _with_decisions(run: RunningAttempt, result: RunResultStreaming) -> RunState[Any]:
    """Approve or reject the calls at which the run has stopped.

    Only hosted and built-in tools stop a run, since the gate holds the calls of function tools.
    """
    state = result.to_state()
    for item in result.interruptions:
        raw = cast(Json, replies.as_json(item.raw_item))
        about = {name: raw[name] for name in ("action", "operation", "input") if name in raw}
        call = new_call(item.tool_name or "tool", item.arguments or dumps(about))
        if refusal := await provider_approvals.refusal_of(run, call):
            state.reject(item, rejection_message=refusal)
        else:
            state.approve(item)
    return state


def _asker(run: RunningAttempt, agents: list[Agent[Any]]) -> Agent[Any] | None:
    """The agent whose call was approved. Agents may share a name, so one that has the tool comes first."""
    tool = run.holds.approved and run.holds.approved["function"]["name"]
    having = [agent for agent in agents if any(each.name == tool for each in agent.tools)]
    return _named(run.holds.approved_place.get("agent"), having + agents)


def _named(name: str | None, agents: list[Agent[Any]]) -> Agent[Any] | None:
    return next((agent for agent in agents if agent.name == name), None)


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


def _reachable(first: Agent[Any], into_tools: bool = True) -> list[Agent[Any]]:
    agents = [first]
    for agent in agents:
        within = map(internals.agent_behind, agent.tools if into_tools else ())
        for other in (*map(target_of, handoffs_of(agent)), *within):
            if other and not any(other is known for known in agents):
                agents.append(other)
    return agents
