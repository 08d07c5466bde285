"""LangChain's `HumanInTheLoopMiddleware`. Within a turn it does not pause the graph: the gate holds its calls."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from turnlane.engines.frameworks.langgraph.hooks import current

_MODULE = "langchain.agents.middleware.human_in_the_loop"


def take_over_reviews() -> None:
    """Only a graph that has imported the middleware can use it."""
    if middleware := getattr(sys.modules.get(_MODULE), "HumanInTheLoopMiddleware", None):
        _wrap(middleware)


@cache
def _wrap(middleware: Any) -> None:
    # A LangChain that lacks these still pauses, which fails the turn and runs nothing.
    for name, wrap in (("_should_interrupt", _batched), ("_resolve_per_call", _per_call)):
        if hasattr(middleware, name):
            setattr(middleware, name, wrap(getattr(middleware, name)))


def _batched(should_interrupt: Callable[..., bool]) -> Callable[..., bool]:
    """In this mode the middleware runs after the model, before any call reaches the gate."""

    def ask(self: Any, call: Any, config: Any, *rest: Any) -> bool:
        wanted = should_interrupt(self, call, config, *rest)
        if not (attempt := current.get()) or "approve" not in config["allowed_decisions"]:
            return wanted
        attempt[1].reviewed[id(self), call["id"], call["name"]] = wanted
        return False

    return ask


def _per_call(resolve: Callable[..., Any]) -> Callable[..., Any]:
    """In this mode the middleware runs inside the gate, which treats its interrupt as a request for approval."""

    def ask(self: Any, request: Any) -> Any:
        attempt, name = current.get(), request.tool_call["name"]
        may_approve = "approve" in self.interrupt_on.get(name, {}).get("allowed_decisions", ())
        if attempt and may_approve and attempt[1].is_running_approved():
            return request, None
        return resolve(self, request)

    return ask
