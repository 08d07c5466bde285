"""What a program would carry from one run to the next: the last agent, and what tools changed in the context."""

from collections.abc import Iterable
from contextlib import suppress
from inspect import isroutine
from typing import Any, get_args, get_origin, get_type_hints

from agents import Agent, RunContextWrapper
from pydantic_core import to_jsonable_python

from turnlane.core.jsonio import Json, clean
from turnlane.engines.frameworks.context import as_type, field_types, takes_the_turn
from turnlane.engines.running import RunningAttempt

_KEY = "openai_agents"


def declared_context(agents: Iterable[Agent[Any]]) -> Any:
    """The type in `Agent[...]`, or else in the `RunContextWrapper[...]` of an agent's tools or instructions."""
    declared: list[Any] = []
    for agent in agents:
        declared += get_args(getattr(agent, "__orig_class__", None))
        for function in (agent.instructions, *(getattr(tool, "__wrapped__", None) for tool in agent.tools)):
            with suppress(NameError, TypeError):
                hints = get_type_hints(function).values() if isroutine(function) else ()
                declared += [get_args(hint)[0] for hint in hints if _is_wrapper(get_origin(hint))]
    return next(
        (each for each in declared if each is not Any and isinstance(get_origin(each) or each, type)), None
    )


def last_agent(run: RunningAttempt) -> str | None:
    """Return the name of the SDK's agent that spoke last before this turn.

    One from before a handoff to another of Turnlane's agents does not count.
    """
    match run.attempt.state.get(_KEY):
        case {"last_agent": [run.attempt.owner, str(name)]}:
            return name
    return None


def keep_last_agent(run: RunningAttempt, name: str | None) -> None:
    _keep(run, "last_agent", name and [run.attempt.owner, name])


class LastingContext:
    """Keeps what tools change in the context, in the session's state.

    A change is kept as [what the metadata gave, the new value]. It holds until the metadata gives another.
    """

    def __init__(self, run: RunningAttempt, context: Any) -> None:
        self._run, self._context = run, context
        self._is_turn = context is run.turn or takes_the_turn(context)
        self._given = self._fields()
        kept = run.turn.state.get(_KEY, {}).get("context", {})
        for name, (given, value) in () if self._is_turn else kept.items():
            if self._given.get(name) != given:
                continue
            if isinstance(context, dict):
                context[name] = value
            else:
                # The field may have been removed, or have another type by now.
                with suppress(AttributeError, TypeError, ValueError):
                    setattr(context, name, as_type(field_types(type(context)).get(name, Any), value))

    def keep(self) -> None:
        if not self._is_turn:
            changed = (
                (name, value) for name, value in self._fields().items() if value != self._given.get(name)
            )
            _keep(self._run, "context", {name: [self._given.get(name), value] for name, value in changed})

    def _fields(self) -> Json:
        """Return the context's fields that JSON can express. A client or a connection is made again for each turn."""
        context = self._context
        fields: Json = {}
        names = (
            context
            if isinstance(context, dict)
            else [*getattr(context, "__dict__", ()), *field_types(type(context))]
        )
        for name in () if self._is_turn else list(names):
            with suppress(AttributeError, TypeError, ValueError):
                value = context[name] if isinstance(context, dict) else getattr(context, name)
                fields |= clean({name: to_jsonable_python(value)})
        return fields


def _is_wrapper(origin: object) -> bool:
    return isinstance(origin, type) and issubclass(origin, RunContextWrapper)


def _keep(run: RunningAttempt, name: str, value: object) -> None:
    state = run.turn.state
    if kept := {key: each for key, each in (state.get(_KEY, {}) | {name: value}).items() if each}:
        state[_KEY] = kept
    else:
        state.pop(_KEY, None)
