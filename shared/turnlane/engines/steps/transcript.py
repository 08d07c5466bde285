"""A turn's tool calls and results, as chat messages in a valid order."""

import json
import secrets
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, calls_with_results, text_of
from turnlane.engines.prompt.sequence import tool_result


def identity(function: Json) -> str:
    """Return a text that is the same for two calls of one tool with equal arguments, however those are spelt."""
    try:
        arguments = json.loads(function["arguments"].strip() or "{}", parse_float=_number)
        return json.dumps([function["name"], arguments], sort_keys=True)
    except (ValueError, RecursionError):
        return json.dumps([function["name"], None, function["arguments"]])


def _number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def new_call(name: str, arguments: str, call_id: str | None = None) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"id": call_id or f"call_{secrets.token_hex(12)}", "type": "function", "function": function}


class Transcript:
    """The calls and results of one turn.

    It is thread-safe. Models repeat call ids, so a call is known by its object, as these methods return it.
    """

    def __init__(self, resumed: Iterable[Message], progress: Iterable[Message]) -> None:
        self._messages = list(resumed)
        self._stored = len(self._messages)
        self._messages += progress
        self._lock = threading.RLock()
        # These indexes spare each call a walk through all the calls before it.
        self._entries: dict[int, _Entry] = {}
        self._equal: dict[str, list[Json]] = {}
        self._latest: dict[tuple[str, str], Json] = {}
        for message in self._messages:
            self._index(message)
        for call, result in (pair for group in calls_with_results(self._messages) for pair in group):
            self._entries[id(call)].result = text_of(result) if result else None

    def all(self) -> list[Message]:
        with self._lock:
            return list(self._messages)

    def new(self) -> list[Message]:
        """The transcript without the messages that are already in the history."""
        return self.all()[self._stored :]

    def add(self, message: Message) -> list[Json]:
        """Append an assistant message, and return its calls."""
        message = clean(message)
        with self._lock:
            self._messages.append(message)
            self._index(message)
        return list(message.get("tool_calls") or ())

    def unanswered(self) -> tuple[list[Message], Message | None]:
        """Return the messages before the last calling message, and that message, if one of its calls has no result.

        Otherwise return all the messages, and None.
        """
        messages = self.all()
        last = next(
            (index for index in reversed(range(len(messages))) if messages[index]["role"] != "tool"), 0
        )
        pairs = [pair for group in calls_with_results(messages[last:]) for pair in group]
        return (messages, None) if all(result for _, result in pairs) else (messages[:last], messages[last])

    def find(self, call: Json) -> Json:
        """The latest call with this one's id and tool. If there is none, it is added."""
        with self._lock:
            return self._latest.get((call["id"], call["function"]["name"])) or self._add_call(call)

    def find_nth(self, call: Json, number: int) -> Json:
        """The call that is equal to this one and has `number` equal ones before it. If need be, it is added."""
        with self._lock:
            equal = self._equal.get(identity(call["function"]), [])
            return equal[number] if number < len(equal) else self._add_call(call)

    def number(self, call: Json) -> int:
        """How many equal calls come before this one."""
        return self._entries[id(call)].number

    def result(self, call: Json) -> str | None:
        return self._entries[id(call)].result

    def answer(self, call: Json, text: str) -> None:
        """Add a call's result. Results follow their calling message, in the order of its calls."""
        with self._lock:
            messages, asking = self._messages, self._entries[id(call)].message
            asked = next(index for index in reversed(range(len(messages))) if messages[index] is asking)
            order = [known["id"] for known in asking["tool_calls"]]
            earlier = set(order[: order.index(call["id"])])
            place = max(asked + 1, self._stored)
            if any(message["role"] != "tool" for message in messages[asked + 1 : place]):
                # The history has gone on since this call, so its result has no place there.
                return
            while place < len(messages) and messages[place].get("tool_call_id") in earlier:
                place += 1
            messages.insert(place, tool_result(call["id"], text))
            self._entries[id(call)].result = text

    def close_calls(self, text: str) -> None:
        """Give `text` to each call that has no result."""
        with self._lock:
            for entry in self._entries.values():
                if entry.result is None:
                    self.answer(entry.call, text)

    def _add_call(self, call: Json) -> Json:
        return self.add({"role": "assistant", "content": None, "tool_calls": [call]})[0]

    def _index(self, message: Message) -> None:
        for call in message.get("tool_calls") or ():
            equal = self._equal.setdefault(identity(call["function"]), [])
            self._entries[id(call)] = _Entry(call, message, len(equal))
            self._latest[call["id"], call["function"]["name"]] = call
            equal.append(call)


@dataclass(slots=True)
class _Entry:
    call: Json
    message: Message
    number: int
    result: str | None = None
