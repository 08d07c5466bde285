"""Joins the spans of one conversation. Each may repeat all the history, the end of it, or none."""

from collections import Counter
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.transcripts.conversation import SYSTEM_ROLES
from turnlane.transcripts.messages.message_list import MessageList
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord

_APART = (
    "its spans are not one conversation: one has messages that do not go on from those before it. "
    "Name the attribute that tells them apart with --id-field, or read each by itself with --id-field span"
)


class Span(NamedTuple):
    trace: str
    is_agent: bool
    system: Any
    tools: Any
    input: list[Any]
    output: list[Any]


def joined(spans: list[Span], options: ReadOptions, notes: Counter[str]) -> Json:
    """Join spans, which are in order of their start, into one record.

    A model's spans are preferred, because they show each tool call, and its agent's may show only the reply.
    """
    with_models = {span.trace for span in spans if not span.is_agent}
    with_agents = {span.trace for span in spans if span.is_agent}
    inner = [span for span in spans if not (span.is_agent and span.trace in with_models)]
    with suppress(BadRecord):
        found = _joined(inner, options, own_notes := Counter[str]())
        notes.update(own_notes)
        return found
    if with_models & with_agents:
        notes[
            "conversations were read from their agents' spans, since their model calls are not one thread"
        ] += 1
    return _joined([span for span in spans if span.is_agent or span.trace not in with_agents], options, notes)


def _joined(spans: list[Span], options: ReadOptions, notes: Counter[str]) -> Json:
    history: list[Message] = []
    system: list[Message] = []
    seen_traces = set()
    for span in spans:
        # A span may begin with the result of an earlier span's call.
        given = _converted(span.input, history[-1:], options, notes)
        # A system message with nothing after it is an event, and keeps its place.
        instructions = list(takewhile(lambda each: each["role"] in SYSTEM_ROLES, given[:-1]))
        system, given = instructions or system, given[len(instructions) :]
        history = _continued(history, given, span.trace in seen_traces, notes)
        history += _converted(span.output, history[-1:], options, notes)
        seen_traces.add(span.trace)
    last = {name: value for span in spans for name in ("system", "tools") if (value := getattr(span, name))}
    return last | {"messages": system + history}


def _converted(
    items: list[Any], before: list[Message], options: ReadOptions, notes: Counter[str]
) -> list[Message]:
    items = [_without_ending(item) for item in items]
    built = MessageList([], ReadOptions(roles=options.roles), notes)
    before = [each for each in before if each.get("tool_calls") and _is_result(items[0] if items else None)]
    try:
        for item in (*before, *items):
            built.add(item)
    except BadRecord as error:
        raise BadRecord(f"a span has a message that {error}") from None
    return built.messages[len(before) :]


def _without_ending(item: Any) -> Any:
    return (
        {name: value for name, value in item.items() if name != "finish_reason"}
        if isinstance(item, dict)
        else item
    )


def _is_result(item: Any) -> bool:
    return isinstance(item, dict) and item.get("role") == "tool"


def _continued(
    history: list[Message], given: list[Message], is_same_trace: bool, notes: Counter[str]
) -> list[Message]:
    old, new = list(map(_gist, history)), list(map(_gist, given))
    for shared in range(min(len(old), len(new)), 0, -1):
        if old[-shared] == new[0] and old[-shared:] == new[:shared]:
            return history + given[shared:]
    has_history = any(each["role"] == "assistant" for each in given)
    asked = max((index for index, each in enumerate(old) if each[0] != "assistant"), default=-1) + 1
    if new and (is_same_trace or has_history) and old[:asked][-len(new) :] == new:
        notes["replies that were asked for again were left out"] += 1
        return history[:asked]
    # A later request often leaves out the calls that led to an earlier reply.
    spoken = [each for each in old if each[0] != "tool" and not each[2]]
    for shared in range(min(len(spoken), len(new)), 0, -1):
        if has_history and spoken[-shared] == new[0] and spoken[-shared:] == new[:shared]:
            return history + given[shared:]
    if history and (has_history or (is_same_trace and new and new[0][0] != "tool")):
        raise BadRecord(_APART)
    return history + given


def _gist(message: Message) -> tuple[str, str, tuple[str, ...]]:
    calls = tuple(call["function"]["name"] for call in message.get("tool_calls") or ())
    return message["role"], text_of(message).strip(), calls
