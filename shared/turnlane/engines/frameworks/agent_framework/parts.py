"""What an agent is made of: its tools, and the agents behind them."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, TypeGuard

import agent_framework as af

from turnlane.engines.frameworks.agent_framework.internals import agent_behind, around_the_model

AnyAgent: TypeAlias = "af.Agent[Any]"


def is_supported(value: object) -> TypeGuard[AnyAgent]:
    layers = (af.FunctionInvocationLayer, af.ChatMiddlewareLayer)
    return isinstance(value, af.Agent) and all(isinstance(value.client, layer) for layer in layers)


def tools_of(agent: AnyAgent) -> list[Any]:
    return list(agent.default_options.get("tools") or ())


def agents_within(agent: AnyAgent) -> Iterator[AnyAgent]:
    yield agent
    for inner in filter(is_supported, map(agent_behind, tools_of(agent))):
        yield from agents_within(inner)


def escaping(agent: AnyAgent) -> Iterator[str]:
    """Name the tools that can act without passing the gate."""
    for tool in (tool for each in agents_within(agent) for tool in tools_of(each)):
        if not isinstance(tool, af.FunctionTool):
            kind = tool.get("type") if isinstance(tool, Mapping) else getattr(tool, "type", None)
            if kind != "function":
                yield f"the hosted tool {kind or type(tool).__name__}"
        elif (inner := agent_behind(tool)) and not is_supported(inner):
            yield f"the tools of the {type(inner).__name__} behind {tool.name}"


def history_provider(agent: AnyAgent) -> af.HistoryProvider:
    """Return the provider that is to hold the history.

    It is the agent's own if that keeps its messages in the session, where a compaction provider may look for them.
    """
    own = (
        each
        for each in agent.context_providers
        if type(each) is af.InMemoryHistoryProvider and each.load_messages
    )
    return next(own, af.InMemoryHistoryProvider())


def may_change_reply(agent: AnyAgent) -> bool:
    """Whether the reply is parsed, or any middleware can replace it."""
    around = around_the_model([*(agent.middleware or ()), *getattr(agent.client, "chat_middleware", ())])
    is_typed = bool(agent.default_options.get("response_format"))
    return is_typed or not all(isinstance(each, af.ToolApprovalMiddleware) for each in around)
