"""What a reply consists of, for every chat protocol: texts, tool calls, their results, and approvals."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message, open_tool_calls, text_of
from turnlane.features.approvals.types import approved_call_id, waits_for_user


class Text(NamedTuple):
    text: str
    # Whether it begins another of the assistant's messages.
    is_new: bool = True


class Call(NamedTuple):
    id: str
    name: str
    arguments: str
    # The turn has ended with it, and the client is to run it.
    for_client: bool = False


class Result(NamedTuple):
    id: str
    content: str
    was_approved: bool = False


class Held(NamedTuple):
    """The call `id` waits for the user's decision."""

    id: str
    approval: Json


class Denial(NamedTuple):
    """The call `id` was denied, or not decided in time."""

    id: str


Item = Text | Call | Result | Held | Denial


def items_of(messages: Sequence[Message], *, completed: bool = False) -> Iterator[Item]:
    left = open_tool_calls(messages) if completed else []
    last = next((message for message in reversed(messages) if message["role"] != "tool"), None)
    for message in messages:
        if message["role"] == "tool" and not waits_for_user(message):
            yield Result(message["tool_call_id"], text_of(message))
        elif message["role"] == "assistant":
            if text := text_of(message):
                yield Text(text)
            for call in message.get("tool_calls") or ():
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                yield Call(call["id"], name, arguments, message is last and call["id"] in left)


def with_approvals(items: Iterable[Item], turn_id: str, approvals: Sequence[Json]) -> Iterator[Item]:
    """Add a turn's held and denied calls to its items, and give an approved call the id that the client knows.

    A decision's turn makes the call anew. To a client it is still the call that it was asked about.
    """
    made = {}
    for approval in approvals:
        if approval["decision_turn_id"] == turn_id and approval["status"] == "approved":
            made[approved_call_id(approval["id"])] = approval["tool_call_id"]
        elif approval["decision_turn_id"] == turn_id:
            yield Denial(approval["tool_call_id"])
    for item in items:
        if isinstance(item, Text) or item.id not in made:
            yield item
        elif isinstance(item, Result):
            yield Result(made[item.id], item.content, was_approved=True)
    yield from (Held(each["tool_call_id"], each) for each in approvals if each["turn_id"] == turn_id)


def asked_call(held: Held) -> Call:
    """The call that an approval is about, for a client that was not shown it."""
    return Call(held.id, held.approval["tool"], dumps(held.approval["arguments"]))
