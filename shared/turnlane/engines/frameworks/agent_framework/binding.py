"""A copy of the user's agent that works for one attempt."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import agent_framework as af

from turnlane.engines.frameworks.added_tools import added_tools
from turnlane.engines.frameworks.agent_framework.calls import Gate
from turnlane.engines.frameworks.agent_framework.internals import agent_behind, with_agent
from turnlane.engines.frameworks.agent_framework.messages import rejoined
from turnlane.engines.frameworks.agent_framework.parts import (
    AnyAgent,
    agents_within,
    history_provider,
    is_supported,
    tools_of,
)
from turnlane.engines.frameworks.agent_framework.pauses import left_to_gate
from turnlane.engines.frameworks.agent_framework.requests import Meter, Recorder, Watch
from turnlane.engines.frameworks.agent_framework.session import Session
from turnlane.engines.running import RunningAttempt


class Conversation(NamedTuple):
    """What only the agent that speaks to the customer has."""

    recorder: Recorder
    session: Session
    so_far: Sequence[af.Message]
    # The ids of the calls for which the framework has asked for approval.
    reviewed: set[str]
    # Takes the input as the user's middleware and providers have left it.
    on_input: Callable[[Sequence[af.Message]], None]


def bind(agent: AnyAgent, run: RunningAttempt, conversation: Conversation | None = None) -> AnyAgent:
    """Copy the agent so that its requests and calls pass through `run`. One within a tool has no `conversation`."""
    recorder, session, _, reviewed, _ = conversation or (None, None, (), set(), None)
    lent, agent = conversation and lent_tool(agent, run), copy.copy(agent)
    client: Any = copy.copy(agent.client)
    agent.client = client
    # The client's middleware is outside the agent's, and that of context providers is inside both.
    gate = Gate(run, agent, session, reviewed)
    client.function_middleware = [gate, *client.function_middleware]
    # That middleware answers the framework's requests for approval by the user's own rules.
    self_approving = any(isinstance(each, af.ToolApprovalMiddleware) for each in agent.middleware or ())
    agent.middleware = [Watch(), *(agent.middleware or ())]
    agent.context_providers = [*agent.context_providers, _Last(run, conversation, self_approving)]
    agent.default_options = agent.default_options | {
        "tools": _bind_tools(tools_of(agent), run, self_approving)
    }
    if recorder:
        agent.default_options["tools"] += [
            af.FunctionTool(name=t.name, description=t.description, func=t.function, input_model=t.schema)
            for t in added_tools(run)
        ]
        if lent:
            recorder.lent = (
                None if lent.name in (getattr(t, "name", None) for t in tools_of(agent)) else lent.name
            )
            others = [tool for tool in tools_of(agent) if getattr(tool, "name", None) != lent.name]
            agent.default_options["tools"] = [*others, left_to_gate(lent)]
        client.chat_middleware = [recorder, *client.chat_middleware]
        _forget_other_histories(agent)
        if hasattr(client, "message_preparer"):
            client.message_preparer = partial(rejoined, client.message_preparer)
    return agent


def lent_tool(agent: AnyAgent, run: RunningAttempt) -> af.FunctionTool | None:
    """Find the tool of the approved call if an agent within a tool asked for it, so that the outer one can run it."""
    place, approved = run.holds.approved_place, run.holds.approved
    if not approved or "within" not in place or not run.holds.is_approved_call_open:
        return None
    tools = (
        tool
        for each in list(agents_within(agent))[1:]
        if each.name == place["within"]
        for tool in tools_of(each)
    )
    return next(
        (t for t in tools if isinstance(t, af.FunctionTool) and t.name == approved["function"]["name"]), None
    )


def _bind_tools(tools: list[Any], run: RunningAttempt, self_approving: bool) -> list[Any]:
    bound = [
        with_agent(tool, lambda inner: bind(inner, run)) if is_supported(agent_behind(tool)) else tool
        for tool in tools
    ]
    return bound if self_approving else list(map(left_to_gate, bound))


def _forget_other_histories(agent: AnyAgent) -> None:
    others = (each for each in agent.context_providers if not _holds_history(each))
    agent.context_providers = [history_provider(agent), *others]
    agent.require_per_service_call_history_persistence = False
    for name in getattr(agent.client, "SERVICE_CONTINUATION_OPTION_NAMES", ("conversation_id",)):
        agent.default_options.pop(name, None)
    if getattr(agent.client, "STORES_BY_DEFAULT", False):
        agent.default_options["store"] = False


def _holds_history(provider: af.ContextProvider) -> bool:
    loads = isinstance(provider, af.HistoryProvider) and provider.load_messages
    return loads or isinstance(provider, af.InMemoryHistoryProvider)


class _Last(af.ContextProvider):
    """The last context provider, which adds the turn's calls so far to the input.

    The user's middleware and providers come before it, so they see the same input in every attempt.
    """

    def __init__(self, run: RunningAttempt, conversation: Conversation | None, self_approving: bool) -> None:
        super().__init__("turnlane")
        self._run, self._unbegun, self._self_approving = run, conversation, self_approving

    async def before_run(self, *, context: af.SessionContext, **_: Any) -> None:
        if conversation := self._unbegun:
            self._unbegun = None
            conversation.on_input(context.input_messages)
            context.input_messages = [*context.input_messages, *conversation.so_far]
        context.tools[:] = _bind_tools(context.tools, self._run, self._self_approving)
        context.extend_middleware(self.source_id, [Meter(self._run)])
