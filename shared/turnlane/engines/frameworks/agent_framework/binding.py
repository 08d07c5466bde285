"""A copy of the user's agent that works for one attempt."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import agent_framework as af

from turnlane.engines.frameworks.added_tools import added_tools
from turnlane.engines.frameworks.agent_framework.calls import Gate
from turnlane.engines.frameworks.agent_framework.messages import rejoined
from turnlane.engines.frameworks.agent_framework.parts import AnyAgent, tools_of, with_agent
from turnlane.engines.frameworks.agent_framework.pauses import left_to_gate
from turnlane.engines.frameworks.agent_framework.requests import Meter, Recorder, Watch
from turnlane.engines.running import RunningAttempt


def bind(
    agent: AnyAgent, run: RunningAttempt, recorder: Recorder | None = None, so_far: Sequence[af.Message] = ()
) -> AnyAgent:
    """Without a recorder, the agent runs within a tool, and is no part of the conversation."""
    agent = copy.copy(agent)
    client: Any = copy.copy(agent.client)
    agent.client = client
    # The client's middleware is outside the agent's, and that of context providers is inside both.
    detailed = client.function_invocation_configuration.get("include_detailed_errors", False)
    gate = Gate(run, nested=recorder is None, detailed_errors=detailed)
    client.function_middleware = [gate, *client.function_middleware]
    # That middleware answers the framework's requests for approval by the user's own rules.
    self_approving = any(isinstance(each, af.ToolApprovalMiddleware) for each in agent.middleware or ())
    agent.middleware = [Watch(run), *(agent.middleware or ())]
    agent.context_providers = [*agent.context_providers, _Last(run, so_far, self_approving)]
    agent.default_options = agent.default_options | {
        "tools": _bind_tools(tools_of(agent), run, self_approving)
    }
    if recorder:
        agent.default_options["tools"] += [
            af.FunctionTool(name=t.name, description=t.description, func=t.function, input_model=t.schema)
            for t in added_tools(run)
        ]
        client.chat_middleware = [recorder, *client.chat_middleware]
        _forget_other_histories(agent)
        if hasattr(client, "message_preparer"):
            client.message_preparer = partial(rejoined, client.message_preparer)
    return agent


def _bind_tools(tools: list[Any], run: RunningAttempt, self_approving: bool) -> list[Any]:
    bound = [with_agent(tool, lambda inner: bind(inner, run)) for tool in tools]
    return bound if self_approving else list(map(left_to_gate, bound))


def _forget_other_histories(agent: AnyAgent) -> None:
    others = (each for each in agent.context_providers if not _holds_history(each))
    agent.context_providers = [af.InMemoryHistoryProvider(), *others]
    agent.require_per_service_call_history_persistence = False
    for name in getattr(agent.client, "SERVICE_CONTINUATION_OPTION_NAMES", ("conversation_id",)):
        agent.default_options.pop(name, None)
    if getattr(agent.client, "STORES_BY_DEFAULT", False):
        agent.default_options["store"] = False


def _holds_history(provider: af.ContextProvider) -> bool:
    loads = isinstance(provider, af.HistoryProvider) and provider.load_messages
    return loads or isinstance(provider, af.InMemoryHistoryProvider)


class _Last(af.ContextProvider):
    """The user's middleware and providers come before it, so they see the same input in every attempt."""

    def __init__(self, run: RunningAttempt, so_far: Sequence[af.Message], self_approving: bool) -> None:
        super().__init__("turnlane")
        self._run, self._so_far, self._self_approving = run, so_far, self_approving

    async def before_run(self, *, context: af.SessionContext, **_: Any) -> None:
        context.input_messages, self._so_far = [*context.input_messages, *self._so_far], ()
        context.tools[:] = _bind_tools(context.tools, self._run, self._self_approving)
        context.extend_middleware(self.source_id, [Meter(self._run)])
