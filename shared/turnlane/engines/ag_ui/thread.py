"""A thread's messages, built from a run's events as any AG-UI client builds them."""

from typing import Any

from turnlane.core.jsonio import Json
from turnlane.engines.ag_ui.remote import broken


class Thread:
    def __init__(self, messages: list[Json]) -> None:
        self.messages = messages
        # The messages that this run has begun, by id, and the pieces of text that are still to be joined to them.
        self._new: dict[str, Json] = {}
        self._pieces: dict[str, list[str]] = {}

    def begin_run(self) -> None:
        self._join()
        self._new = {}

    def whole(self) -> list[Json]:
        self._join()
        return self.messages

    def open(self, message_id: str, role: str) -> Json:
        if message_id not in self._new:
            self._new[message_id] = {"id": message_id, "role": role, "content": ""}
            self.messages.append(self._new[message_id])
        return self._new[message_id]

    def write(self, message_id: str, delta: str) -> Json:
        if message_id not in self._new:
            raise broken("text out of order: its message has not been started")
        self._pieces.setdefault(message_id, []).append(delta)
        return self._new[message_id]

    def add_call(self, call: Json, parent_id: str | None) -> None:
        parent = self._new.get(parent_id or "")
        is_last = parent is not None and parent is self.messages[-1] and parent["role"] == "assistant"
        if parent is None or not is_last:
            parent = self.open(call["id"] if parent else parent_id or call["id"], "assistant")
        parent.setdefault("toolCalls", []).append(call)

    def add_result(self, message_id: str, call_id: str, content: Any) -> None:
        """Insert a result after its call, unless that has a result already or is not in the thread."""
        for place in reversed(range(len(self.messages))):
            message = self.messages[place]
            if message.get("toolCallId") == call_id:
                return
            if any(call["id"] == call_id for call in message.get("toolCalls") or ()):
                following = (
                    at for at in range(place + 1, len(self.messages)) if self.messages[at]["role"] != "tool"
                )
                result = {"id": message_id, "role": "tool", "toolCallId": call_id, "content": content}
                self.messages.insert(next(following, len(self.messages)), result)
                return

    def has_call(self, call_id: str) -> bool:
        return any(call["id"] == call_id for each in self.messages for call in each.get("toolCalls") or ())

    def seal(self, entity_id: str, value: str) -> None:
        """Keep a provider's signature with the message or call that it must be sent back with."""
        for message in self._new.values():
            for holder in (message, *message.get("toolCalls", ())):
                if holder["id"] == entity_id:
                    holder["encryptedValue"] = value

    def replace(self, messages: list[Json]) -> None:
        self._join()
        self.messages = messages
        self._new = {each["id"]: each for each in messages if each["id"] in self._new}

    def _join(self) -> None:
        while self._pieces:
            message_id, pieces = self._pieces.popitem()
            self._new[message_id]["content"] = (self._new[message_id].get("content") or "") + "".join(pieces)
