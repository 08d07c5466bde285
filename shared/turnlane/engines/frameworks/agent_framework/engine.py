"""Runs one attempt through the user's `Agent`."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import agent_framework as af
from agent_framework.exceptions import ToolException

from turnlane.config.agents import FrameworkAgent
from turnlane.core.errors import EngineError
from turnlane.engines import event_loop
from turnlane.engines.failures import describe
from turnlane.engines.frameworks import provider_approvals, replies
from turnlane.engines.frameworks.agent_framework import internals, parts
from turnlane.engines.frameworks.agent_framework.binding import Conversation, bind, lent_tool
from turnlane.engines.frameworks.agent_framework.messages import (
    Dialect,
    contents_of,
    dump,
    from_chat,
    is_call,
    is_recorded,
    load,
    to_chat,
)
from turnlane.engines.frameworks.agent_framework.parts import AnyAgent
from turnlane.engines.frameworks.agent_framework.pauses import decided
from turnlane.engines.frameworks.agent_framework.requests import Recorder
from turnlane.engines.frameworks.agent_framework.session import Session
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.frameworks.record import Record, reading
from turnlane.engines.imports import Importer
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.steps.transcript import new_call

# How many attempts are using each MCP tool, by its id. Only the event loop touches it.
_in_use: Counter[int] = Counter()


class AgentFrameworkEngine(FrameworkEngine[AnyAgent]):
    expects = "an agent_framework.Agent whose chat client supports middleware and function calls"
    dialect = Dialect()

    def __init__(self, agent: FrameworkAgent, importer: Importer) -> None:
        internals.check()
        super().__init__(agent, importer)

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

    def reply(self, target: AnyAgent, run: RunningAttempt, record: Record) -> Reply:
        source = f"{type(target.client).__name__} {target.default_options.get('model')}"
        provider_approvals.await_approved(run)
        if "within" in run.holds.approved_place and run.holds.is_approved_call_open:
            run.holds.awaits_approved = not lent_tool(target, run)
        before, calling = run.open_calls()
        with reading():
            opening = record.opening(before, replies.answered_calls(record))
            # Middleware sees only the input, so that includes what the agent has not heard yet.
            heard = len(opening.history) - opening.unheard
            history, new, so_far = (
                [load(each, source) for each in part]
                for part in (
                    [*opening.preface, *opening.history[:heard]],
                    [*opening.history[heard:], *opening.input],
                    [*opening.so_far, *opening.afterword],
                )
            )
        recorder = Recorder(run, source, from_chat([calling], source)[0] if calling else None)
        for said in so_far:
            if said.role == "assistant":
                # As the framework signs what its model writes.
                said.author_name = target.name or "UnnamedAgent"

        def on_input(kept: Sequence[af.Message]) -> None:
            record.keep_rewrites([dump(each, source) for each in kept])

        session = Session(run, parts.history_provider(target), history)
        conversation = Conversation(recorder, session, so_far, set(), on_input)
        start = self._start(target, run, conversation, opening.system)
        response, streamed = event_loop.wait_for(self._run(target, run, conversation, start, new), run.hooks)
        conversation.session.keep_state()
        if requests := response.user_input_requests:
            return _asking(run, record, requests[0])
        messages = response.messages
        last = max((index + 1 for index, each in enumerate(messages) if each.role == "tool"), default=0)
        message = to_chat([each for each in contents_of(messages[last:]) if not is_call(each)], source)
        dumped = [dump(each, source) for each in conversation.session.messages if is_recorded(each)]
        reply = replies.with_output(
            run,
            message["content"],
            record.after_run(opening, dumped),
            streamed=streamed,
            incomplete=recorder.incomplete,
            message=message,
        )
        is_typed = target.default_options.get("response_format") and reply.messages and not reply.incomplete
        return reply._replace(output_json=_value_of(response)) if is_typed else reply

    def _start(self, target: AnyAgent, run: RunningAttempt, conversation: Conversation, system: str) -> Any:
        options: Any = {"instructions": system or None}
        choice = target.default_options.get("tool_choice")
        if conversation.so_far and (choice.get("mode") if isinstance(choice, dict) else choice) == "required":
            # The setting applies only to a run's first request, which an earlier attempt has already made.
            options["tool_choice"] = "auto"
        context = self.context(run, None)
        given = {} if context is run.turn else context
        if not isinstance(given, Mapping):
            raise EngineError("make_context must return a dict, whose items the tools get in ctx.kwargs.")
        return partial(
            bind(target, run, conversation).run,
            stream=True,
            session=conversation.session.native,
            options=options,
            function_invocation_kwargs={"turn": run.turn, **given},
        )

    async def _run(
        self,
        target: AnyAgent,
        run: RunningAttempt,
        conversation: Conversation,
        start: Any,
        new: list[af.Message],
    ) -> tuple[af.AgentResponse[Any], str]:
        """The last response, and the text that has been streamed of its last message."""
        is_live, streamed = not parts.may_change_reply(target), ""
        async with _mcp_servers(target, stay_open=self._is_fixed):
            while True:
                async with start(new) as stream:
                    async for update in stream:
                        if update.role == "tool":
                            run.end_message()
                            streamed = ""
                        elif update.text and is_live:
                            streamed += run.stream(update.text)
                    response = await stream.get_final_response()
                asked = [
                    each for each in response.user_input_requests if each.type == "function_approval_request"
                ]
                if not asked:
                    return response, streamed
                new = [await decided(run, asked, conversation.reviewed)]


def _asking(run: RunningAttempt, record: Record, request: af.Content) -> Reply:
    """End the turn with a question, because a tool has no function or has asked for something such as consent."""
    calls = (run.transcript.unanswered()[1] or {}).get("tool_calls", ())
    waiting = [call for call in calls if run.transcript.result(call) is None]
    call = next((call for call in waiting if call["id"] == request.call_id), None)
    call = call or next(iter(waiting), new_call(request.type, "{}"))
    return replies.asking_through(run, record, call, None if is_call(request) else request.to_dict())


def _value_of(response: af.AgentResponse[Any]) -> object:
    try:
        return replies.as_json(response.value)
    except ValueError:
        raise EngineError(
            "The reply does not fit the agent's response_format.", code="invalid_output"
        ) from None


@asynccontextmanager
async def _mcp_servers(target: AnyAgent, *, stay_open: bool) -> AsyncIterator[None]:
    """Close the MCP connections that the block opens, unless they are to `stay_open`.

    The framework connects when it needs to, so an agent that is built for each turn would leak connections.
    """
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
