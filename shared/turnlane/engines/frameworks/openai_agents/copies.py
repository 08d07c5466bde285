"""One attempt's copies of the user's agents. Each is made when it is reached, so handoffs may form a cycle."""

import asyncio
import copy
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, RunConfig, RunContextWrapper, Tool, handoff

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import parse
from turnlane.engines.frameworks.added_tools import AddedTool, added_tools
from turnlane.engines.frameworks.openai_agents import internals
from turnlane.engines.frameworks.openai_agents.calls import gated_handoff, gated_tool
from turnlane.engines.frameworks.openai_agents.dialogue import Dialogue
from turnlane.engines.frameworks.openai_agents.model import WatchedModel, WatchedProvider


def handoffs_of(agent: Agent[Any]) -> list[Handoff[Any, Any]]:
    return [each if isinstance(each, Handoff) else handoff(each) for each in agent.handoffs]


class Copies:
    def __init__(self, dialogue: Dialogue, lender: Agent[Any] | None) -> None:
        """`lender` is the agent within a tool that has the tool of the approved call."""
        self._dialogue, self._lender = dialogue, lender
        # By the id of the original, which is held so that its id is not used again.
        self._agents: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        self._servers: dict[int, asyncio.Future[Any]] = {}
        self._holders: list[asyncio.Task[None]] = []

    def config(self, config: RunConfig) -> RunConfig:
        provider = WatchedProvider(config.model_provider, self._dialogue)
        return replace(config, model=self._model(config.model), model_provider=provider)

    def agent(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) in self._agents:
            return self._agents[id(original)][1]
        agent, dialogue = copy.copy(original), self._dialogue
        self._agents[id(original)] = original, agent

        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            """Return gated copies of the agent's tools, its MCP servers' too. The SDK asks before each request."""
            if not dialogue.run.ledger.parent:
                dialogue.is_guarded = bool(agent.output_guardrails)
                dialogue.is_structured = agent.output_type not in (None, str)
            tools = await self._own_tools(original, run_context)
            if not dialogue.run.ledger.parent:
                tools = [*tools, *map(_function_tool, added_tools(dialogue.run))]
                holds = dialogue.run.holds
                if self._lender and holds.approved and holds.is_approved_call_open:
                    name = holds.approved["function"]["name"]
                    lent = await self._own_tools(self._lender, run_context)
                    tools = [*(t for t in tools if t.name != name), *(t for t in lent if t.name == name)]
            return [self._tool(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

        vars(agent)["get_all_tools"] = get_all_tools
        agent.model = self._model(original.model)
        agent.handoffs = [gated_handoff(each, dialogue, self.agent) for each in handoffs_of(original)]
        # If input guardrails ran beside the model, text would be streamed before their verdict.
        agent.input_guardrails = [replace(each, run_in_parallel=False) for each in original.input_guardrails]
        return agent

    async def close(self) -> None:
        for holder in self._holders:
            holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _own_tools(self, original: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        agent = self.agent(original)
        agent.mcp_servers = [await self._connected(server) for server in original.mcp_servers]
        return await type(agent).get_all_tools(agent, run_context)

    def _model(self, model: str | Model | None) -> str | Model | None:
        return WatchedModel(model, self._dialogue) if isinstance(model, Model) else model

    def _tool(self, tool: FunctionTool) -> FunctionTool:
        return gated_tool(internals.with_agent(tool, self.agent, self.config), self._dialogue)

    async def _connected(self, server: Any) -> Any:
        if getattr(server, "session", True) is not None:
            return server
        if id(server) not in self._servers:
            self._servers[id(server)] = ready = asyncio.get_running_loop().create_future()
            self._holders.append(asyncio.create_task(_hold(server, ready)))
        if connected := await asyncio.shield(self._servers[id(server)]):
            return connected
        # Its name may hold its address, with a key.
        message = "One of the agent's mcp_servers cannot be reached."
        raise self._dialogue.run.stop(EngineError(message, code="mcp_unavailable", retryable=True))


def _function_tool(tool: AddedTool) -> FunctionTool:
    async def invoke(_: object, arguments: str) -> str:
        return await tool.function(**parse(arguments))

    return FunctionTool(tool.name, tool.description, tool.schema, invoke, strict_json_schema=False)


async def _hold(original: Any, ready: asyncio.Future[Any]) -> None:
    """Keep a copy of an MCP server connected until this is cancelled. One task must both open and close it."""
    try:
        server = copy.copy(original)
        for name, value in vars(original).items():
            if isinstance(value, asyncio.Lock | AsyncExitStack):
                setattr(server, name, type(value)())
        async with server:
            ready.set_result(server)
            await asyncio.Event().wait()
    finally:
        if not ready.done():
            ready.set_result(None)
