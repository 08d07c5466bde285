"""A turn's tool calls and results, as chat messages in a valid order."""

import json
import secrets
import threading
from collections.abc import Iterable

from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, calls_with_results, text_of
from turnlane.engines.prompt.sequence import tool_result


def identity(function: Json) -> str:
    """The same for two calls of one tool with equal arguments, however those are spelt."""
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
    """Thread-safe. Models repeat call ids, so a call is known by its object, as these methods return it."""

    def __init__(self, resumed: Iterable[Message], progress: Iterable[Message]) -> None:
        self._messages = list(resumed)
        self._stored = len(self._messages)
        self._messages += progress
        self._lock = threading.RLock()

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
        return list(message.get("tool_calls") or ())

    def unanswered(self) -> tuple[list[Message], Message | None]:
        """The last calling message if a result of it is missing, and all that comes before it."""
        messages = self.all()
        last = max((index for index, message in enumerate(messages) if message["role"] != "tool"), default=0)
        pairs = [pair for group in calls_with_results(messages[last:]) for pair in group]
        return (messages, None) if all(result for _, result in pairs) else (messages[:last], messages[last])

    def find(self, call: Json) -> Json:
        """The latest call with this one's id and tool. If there is none, it is added."""
        wanted = (call["id"], call["function"]["name"])
        with self._lock:
            for known, _ in reversed(self._pairs()):
                if (known["id"], known["function"]["name"]) == wanted:
                    return known
            return self._add_call(call)

    def find_nth(self, call: Json, number: int) -> Json:
        """The call that is equal to this one and has `number` equal ones before it. If need be, it is added."""
        with self._lock:
            equal = self._equal_to(call)
            return equal[number] if number < len(equal) else self._add_call(call)

    def number(self, call: Json) -> int:
        """How many equal calls come before this one."""
        return next(index for index, other in enumerate(self._equal_to(call)) if other is call)

    def result(self, call: Json) -> str | None:
        result = next(result for known, result in self._pairs() if known is call)
        return text_of(result) if result else None

    def answer(self, call: Json, text: str) -> None:
        """Results follow their message, in the order of its calls."""
        with self._lock:
            messages = self._messages
            asked = next(
                index
                for index, message in enumerate(messages)
                if any(known is call for known in message.get("tool_calls") or ())
            )
            order = [known["id"] for known in messages[asked]["tool_calls"]]
            earlier = order[: order.index(call["id"])]
            place = max(asked + 1, self._stored)
            if any(message["role"] != "tool" for message in messages[asked + 1 : place]):
                # The history has gone on since this call, so its result has no place there.
                return
            while place < len(messages) and messages[place].get("tool_call_id") in earlier:
                place += 1
            messages.insert(place, tool_result(call["id"], text))

    def close_calls(self, text: str) -> None:
        """Give `text` to each call that has no result."""
        with self._lock:
            for call, result in self._pairs():
                if result is None:
                    self.answer(call, text)

    def _add_call(self, call: Json) -> Json:
        return self.add({"role": "assistant", "content": None, "tool_calls": [call]})[0]

    def _equal_to(self, call: Json) -> list[Json]:
        name, wanted = call["function"]["name"], identity(call["function"])
        named = (known for known, _ in self._pairs() if known["function"]["name"] == name)
        return [known for known in named if identity(known["function"]) == wanted]

    def _pairs(self) -> list[tuple[Json, Message | None]]:
        return [pair for group in calls_with_results(self.all()) for pair in group]
