"""One attempt's copies of the user's agents. Each is made when it is reached, so handoffs may form a cycle."""

import asyncio
import copy
from contextlib import AsyncExitStack
from dataclasses import replace
from types import CellType, FunctionType
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, RunConfig, RunContextWrapper, Tool, handoff

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import parse
from turnlane.engines.frameworks.added_tools import AddedTool, added_tools
from turnlane.engines.frameworks.openai_agents.calls import gated_handoff, gated_tool
from turnlane.engines.frameworks.openai_agents.dialogue import Dialogue
from turnlane.engines.frameworks.openai_agents.model import WatchedModel, WatchedProvider


def handoffs_of(agent: Agent[Any]) -> list[Handoff[Any, Any]]:
    return [each if isinstance(each, Handoff) else handoff(each) for each in agent.handoffs]


class Copies:
    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue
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
            """The SDK asks before each request, and this covers the tools of MCP servers."""
            if not dialogue.run.ledger.parent:
                dialogue.is_guarded = bool(agent.output_guardrails)
                dialogue.is_structured = agent.output_type not in (None, str)
            agent.mcp_servers = [await self._connected(server) for server in original.mcp_servers]
            tools = await type(agent).get_all_tools(agent, run_context)
            if not dialogue.run.ledger.parent:
                tools = [*tools, *map(_function_tool, added_tools(dialogue.run))]
            return [self._tool(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

        vars(agent)["get_all_tools"] = get_all_tools
        agent.model = self._model(original.model)
        agent.handoffs = [gated_handoff(each, dialogue, self.agent) for each in handoffs_of(original)]
        # In parallel, text would be streamed before the verdict.
        agent.input_guardrails = [replace(each, run_in_parallel=False) for each in original.input_guardrails]
        return agent

    async def close(self) -> None:
        for holder in self._holders:
            holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    def _model(self, model: str | Model | None) -> str | Model | None:
        return WatchedModel(model, self._dialogue) if isinstance(model, Model) else model

    def _tool(self, tool: FunctionTool) -> FunctionTool:
        if (inner := tool._agent_instance) and tool._resolve_agent_tool_run_config:
            # `as_tool` keeps its agent and its settings in a closure, and nowhere else that it reads.
            swaps: dict[int, object] = {id(inner): self.agent(inner)}
            if config := tool._resolve_agent_tool_run_config(None):
                swaps[id(config)] = self.config(config)
            tool = copy.copy(tool)
            invoker: Any = tool.on_invoke_tool
            invoker._invoke_tool_impl = _swapped(invoker._invoke_tool_impl, swaps)
        return gated_tool(tool, self._dialogue)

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
    """A connection must be opened and closed by one task."""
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


def _swapped(value: Any, swaps: dict[int, object]) -> Any:
    """One of the SDK's functions, closed over other objects."""
    if not isinstance(value, FunctionType) or value.__module__ != Agent.__module__ or not value.__closure__:
        return swaps.get(id(value), value)
    cells = tuple(CellType(_swapped(cell.cell_contents, swaps)) for cell in value.__closure__)
    function = FunctionType(value.__code__, value.__globals__, value.__name__, value.__defaults__, cells)
    function.__kwdefaults__ = value.__kwdefaults__
    return function
