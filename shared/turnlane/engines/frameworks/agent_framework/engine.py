"""Runs one attempt through the user's `Agent`."""

from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import agent_framework as af
from agent_framework.exceptions import ToolException

from turnlane.core.errors import EngineError
from turnlane.engines import event_loop
from turnlane.engines.failures import EmptyReply, describe
from turnlane.engines.frameworks.agent_framework import parts
from turnlane.engines.frameworks.agent_framework.binding import bind
from turnlane.engines.frameworks.agent_framework.messages import contents_of, from_chat, is_call, to_chat
from turnlane.engines.frameworks.agent_framework.parts import AnyAgent
from turnlane.engines.frameworks.agent_framework.requests import Recorder
from turnlane.engines.frameworks.agent_framework.session import keep_state, open_session
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.running import Reply, RunningAttempt

# How many attempts are using each MCP tool, by its id. Only the event loop touches it.
_in_use: Counter[int] = Counter()


class AgentFrameworkEngine(FrameworkEngine[AnyAgent]):
    expects = "an agent_framework.Agent whose chat client supports middleware and function calls"

    def accepts(self, value: object) -> bool:
        return parts.is_supported(value)

    def tool_names(self, target: AnyAgent) -> Collection[str] | None:
        agents = list(parts.agents_within(target))
        if any(agent.mcp_tools or agent.context_providers or agent.middleware for agent in agents):
            return None
        tools = (tool for agent in agents for tool in parts.tools_of(agent))
        return {tool.name for tool in tools if isinstance(tool, af.FunctionTool)}

    def ungated(self, target: AnyAgent) -> list[str]:
        return list(parts.escaping(target))

    async def reply(self, target: AnyAgent, run: RunningAttempt) -> Reply:
        source = f"{type(target.client).__name__} {target.default_options.get('model')}"
        recorder, start_run, session = await event_loop.in_thread(lambda: _prepare(target, run, source))
        async with _mcp_servers(target, stay_open=self._is_fixed), start_run() as stream:
            async for update in stream:
                if update.role == "tool":
                    run.end_message()
                elif update.text:
                    run.stream(update.text)
            messages = (await stream.get_final_response()).messages
        keep_state(run, session)
        start = max((index + 1 for index, each in enumerate(messages) if each.role == "tool"), default=0)
        message = to_chat([each for each in contents_of(messages[start:]) if not is_call(each)], source)
        if not message["content"]:
            raise EmptyReply("The agent ended without a reply.", recorder.incomplete)
        return Reply([message], recorder.incomplete)


def _prepare(target: AnyAgent, run: RunningAttempt, source: str) -> tuple[Recorder, Any, af.AgentSession]:
    before, calling = run.transcript.unanswered()
    prompt = run.prompt_in_parts(run.so_far(before))
    input_at = len(prompt.history)
    so_far_at = input_at + len(prompt.input)
    messages = from_chat([*prompt.history, *prompt.input, *prompt.so_far], source)

    def span(start: int, end: int | None = None) -> list[af.Message]:
        return [message for message in messages[start:end] if message.contents]

    recorder = Recorder(run, source, from_chat([calling], source)[0] if calling else None)
    agent = bind(target, run, recorder, span(so_far_at))
    options: Any = {"instructions": prompt.system or None}
    choice = agent.default_options.get("tool_choice")
    if before and (choice.get("mode") if isinstance(choice, dict) else choice) == "required":
        # The setting applies only to a run's first request, which an earlier attempt has already made.
        options["tool_choice"] = "auto"
    session = open_session(run, span(0, input_at))
    start_run = partial(
        agent.run,
        span(input_at, so_far_at),
        stream=True,
        session=session,
        options=options,
        function_invocation_kwargs={"turn": run.turn},
    )
    return recorder, start_run, session


@asynccontextmanager
async def _mcp_servers(target: AnyAgent, *, stay_open: bool) -> AsyncIterator[None]:
    """The framework connects when it needs to. An agent that is built for each turn would leak connections."""
    servers = [server for agent in parts.agents_within(target) for server in agent.mcp_tools]
    ours = [each for each in servers if not stay_open and (_in_use[id(each)] or not each.is_connected)]
    _in_use.update(map(id, ours))
    try:
        yield
    except ToolException as error:
        if not (down := [server.name for server in target.mcp_tools if not server.is_connected]):
            raise
        message = f'The MCP server "{down[0]}" cannot be reached ({describe(error)}).'
        raise EngineError(message, code="mcp_unavailable", retryable=True) from None
    finally:
        _in_use.subtract(map(id, ours))
        for server in ours:
            if not _in_use[id(server)]:
                del _in_use[id(server)]
                await server.close()
