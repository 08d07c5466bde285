"""Checkpoints repeat the same messages again and again. Here each is kept once, and a value names it by number."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send

from turnlane.core.jsonio import PACKED, Json
from turnlane.engines.frameworks.langgraph.messages import dump, fields_of, load
from turnlane.engines.frameworks.langgraph.values import pack, unpack

Adjust = Callable[[list[Json]], list[Json]]


class Pool:
    """Keeps each message once, and packs values that name messages by number.

    A packed value is ["messages", [[first, end], ...]], ["dict", {...}], ["send", node, arg] or ["is", value].
    """

    def __init__(self, serializer: JsonPlusSerializer) -> None:
        self.messages: list[Json] = []
        self._serializer = serializer
        self._numbers: defaultdict[str | None, list[int]] = defaultdict(list)
        # What this process has packed comes back as it was, even if the serializer may not restore its class.
        self._objects: dict[str, object] = {}

    def add(self, dumped: Iterable[Json]) -> None:
        for each in dumped:
            self._numbers[each.get("id")].append(len(self.messages))
            self.messages.append(each)

    def number(self, message: BaseMessage | Json) -> int:
        fields = message if isinstance(message, dict) else fields_of(message)
        known = self._numbers[fields.get("id")]
        found = next((number for number in known if self.messages[number] == fields), None)
        if found is not None:
            return found
        if isinstance(message, BaseMessage):
            return self.number(dump(message))
        self.add([message])
        return len(self.messages) - 1

    def pack_messages(self, messages: Iterable[BaseMessage | Json]) -> list[Any]:
        runs: list[list[int]] = []
        for number in map(self.number, messages):
            if runs and runs[-1][1] == number:
                runs[-1][1] += 1
            else:
                runs.append([number, number + 1])
        return ["messages", runs]

    def pack(self, value: Any) -> list[Any]:
        """Pack a value as JSON. Raises TypeError or ValueError if the value cannot be stored."""
        if is_messages(value):
            return self.pack_messages(value)
        if type(value) is dict and all(type(key) is str for key in value):
            return ["dict", {key: self.pack(item) for key, item in value.items()}]
        if type(value) is Send and value == Send(value.node, value.arg):
            return ["send", value.node, self.pack(value.arg)]
        packed = pack(value, self._serializer)
        if isinstance(packed, dict) and PACKED in packed:
            self._objects[packed[PACKED][1]] = value
        return ["is", packed]

    def unpack(self, packed: list[Any], adjust: Adjust | None = None) -> Any:
        match packed:
            case ["messages", runs]:
                dumped = [each for first, end in runs for each in self.messages[first:end]]
                return [load(each) for each in (adjust(dumped) if adjust else dumped)]
            case ["dict", items]:
                return {key: self.unpack(item, adjust) for key, item in items.items()}
            case ["send", node, arg]:
                return Send(node, self.unpack(arg, adjust))
            case ["is", {"__packed__": [_, data]}] if data in self._objects:
                return self._objects[data]
        return unpack(packed[1], self._serializer)


def is_messages(value: object) -> bool:
    return type(value) is list and bool(value) and all(isinstance(each, BaseMessage) for each in value)
