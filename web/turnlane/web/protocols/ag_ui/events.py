"""A reply as AG-UI's events, and a chat as its messages."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from turnlane.core.jsonio import Json
from turnlane.core.questions import options_of, words_of
from turnlane.features.chats.reading import Entry, reply_id
from turnlane.web.protocols.items import Call, Held, Item, Result, Text, asked_call
from turnlane.web.protocols.sender import Sender

_DENIED = "This call was not approved, and has not run."
_ANSWER = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class Events:
    """Encodes one turn's items as events. `messages` is what a client has made of them, by id."""

    def __init__(self, prefix: str) -> None:
        self.messages: dict[str, Json] = {}
        self.approvals: list[Json] = []
        self._prefix = prefix
        self._calls: set[str] = set()
        # The assistant's message that a call would belong to, and whether its text is open.
        self._message: Json = {}
        self._open = False

    def of(self, item: Item) -> Iterator[Json]:
        if not isinstance(item, Text) or item.is_new:
            yield from self.close_text()
        if isinstance(item, Text):
            if not self._open:
                self._message, self._open = self._add(role="assistant", content=""), True
                yield {"type": "TEXT_MESSAGE_START", "messageId": self._message["id"], "role": "assistant"}
            self._message["content"] += item.text
            yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._message["id"], "delta": item.text}
        elif isinstance(item, Call):
            yield from self._call(item)
        elif isinstance(item, Held):
            self.approvals.append(item.approval)
            if item.id not in self._calls:
                yield from self._call(asked_call(item))
        else:
            content = item.content if isinstance(item, Result) else _DENIED
            self._message, result = {}, {"role": "tool", "toolCallId": item.id, "content": content}
            yield {"type": "TOOL_CALL_RESULT", "messageId": self._add(**result)["id"], **result}

    def close_text(self) -> Iterator[Json]:
        if self._open:
            self._open = False
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._message["id"]}

    def _call(self, call: Call) -> Iterator[Json]:
        self._calls.add(call.id)
        self._message, named = self._message or self._add(role="assistant"), {"toolCallId": call.id}
        function = {"name": call.name, "arguments": call.arguments or "{}"}
        self._message.setdefault("toolCalls", []).append(
            {"id": call.id, "type": "function", "function": function}
        )
        yield {
            "type": "TOOL_CALL_START",
            **named,
            "toolCallName": call.name,
            "parentMessageId": self._message["id"],
        }
        yield {"type": "TOOL_CALL_ARGS", **named, "delta": function["arguments"]}
        yield {"type": "TOOL_CALL_END", **named}

    def _add(self, **fields: str) -> Json:
        message_id = f"{self._prefix}_{len(self.messages) + 1}"
        return self.messages.setdefault(message_id, {"id": message_id, **fields})


def snapshot(messages: list[Json]) -> Json:
    return {"type": "MESSAGES_SNAPSHOT", "messages": list(messages)}


def outcome(approvals: Sequence[Json], question: Json | None) -> Json:
    """The fields of RUN_FINISHED that ask for those of `approvals` that are pending, and ask the question."""
    interrupts = [
        {
            "id": each["id"],
            "reason": "tool_call",
            "toolCallId": each["tool_call_id"],
            "responseSchema": _ANSWER,
        }
        for each in approvals
        if each["status"] == "pending"
    ]
    interrupts += [_asking(question)] if question else []
    return {"outcome": {"type": "interrupt", "interrupts": interrupts}} if interrupts else {}


def _asking(question: Json) -> Json:
    value = question["value"]
    interrupt = {"id": question["id"], "reason": "input_required", "metadata": {"value": value}}
    if words := words_of(value):
        interrupt["message"] = words
    if options := options_of(value):
        interrupt["responseSchema"] = {"type": "string", "enum": options}
    return interrupt


def chat_messages(
    sender: Sender, entries: Sequence[Entry], approvals: Sequence[Json], streamed_turn: str | None
) -> list[Json]:
    """The stored chat as AG-UI's messages, without what the stream of `streamed_turn` is about to send."""
    made: list[Json] = []
    for entry in entries:
        if entry.said and (parts := sender.parts(entry.said)):
            made.append({"id": entry.id, "role": "user", "content": _content(parts)})
        for number, (turn_id, messages) in enumerate(entry.turns.items()):
            # A turn that goes on may begin with the client's results, which its stream does not number.
            events = Events(f"{reply_id(turn_id)}_stored" if number else entry.id)
            if turn_id == streamed_turn:
                results = list(takewhile(lambda message: message["role"] == "tool", messages))
                items = sender.stored_items(turn_id, results, ())
            else:
                items = sender.stored_items(turn_id, messages, approvals)
            for item in items:
                list(events.of(item))
            made += events.messages.values()
    return made


def _content(parts: list[Json]) -> str | list[Json]:
    if [part["type"] for part in parts] == ["text"]:
        return str(parts[0]["text"])
    return [part if part["type"] == "text" else _image(part["image_url"]["url"]) for part in parts]


def _image(url: str) -> Json:
    head, is_data, data = url.partition(";base64,")
    if is_data and head.startswith("data:"):
        return {"type": "image", "source": {"type": "data", "value": data, "mimeType": head[5:]}}
    return {"type": "image", "source": {"type": "url", "value": url}}
