"""A reply as the chunks of a UI message stream, and a chat as UI messages. One turn is one step."""

from collections.abc import Iterator, Sequence

from turnlane.core.jsonio import Json
from turnlane.features.chats.reading import Entry
from turnlane.web.protocols.decoding import as_value
from turnlane.web.protocols.items import Call, Denial, Held, Item, Result, Text, asked_call
from turnlane.web.protocols.sender import Sender

_REASONS = {"length": "length", "content_filter": "content-filter"}
_STATES = {"pending": "approval-requested", "approved": "approval-responded"}


class Chunks:
    def __init__(self, known_calls: Sequence[str] = ()) -> None:
        self._in_step = False
        self._texts = 0
        self._open: str | None = None
        # The client fails at a result whose call is not in the same message.
        self._calls = set(known_calls)
        self._waits_for_client = False

    def of(self, item: Item) -> Iterator[Json]:
        if not isinstance(item, Text) or item.is_new:
            yield from self.close_text()
        if isinstance(item, Text):
            if self._open is None:
                self._texts += 1
                self._open = f"text_{self._texts}"
                yield {"type": "text-start", "id": self._open}
            yield {"type": "text-delta", "id": self._open, "delta": item.text}
        elif isinstance(item, Call):
            self._calls.add(item.id)
            self._waits_for_client |= item.for_client
            yield {"type": "tool-input-available", "toolName": item.name} | _call_fields(item)
        elif isinstance(item, Held):
            if item.id not in self._calls:
                yield from self.of(asked_call(item))
            yield {"type": "tool-approval-request", "approvalId": item.approval["id"], "toolCallId": item.id}
        elif isinstance(item, Denial) and item.id in self._calls:
            yield {"type": "tool-output-denied", "toolCallId": item.id}
        elif isinstance(item, Result) and item.id in self._calls:
            yield {"type": "tool-output-available", "toolCallId": item.id, "output": as_value(item.content)}

    def close_text(self) -> Iterator[Json]:
        if self._open:
            yield {"type": "text-end", "id": self._open}
        self._open = None

    def start_step(self) -> Iterator[Json]:
        yield from self._finish_step()
        self._in_step = True
        yield {"type": "start-step"}

    def _finish_step(self) -> Iterator[Json]:
        yield from self.close_text()
        if self._in_step:
            yield {"type": "finish-step"}

    def finish(self, turn: Json) -> Iterator[Json]:
        yield from self.close_text()
        if turn["question"]:
            yield question_part(turn["question"])
        yield from self._finish_step()
        reason = _REASONS.get(turn["incomplete"], "tool-calls" if self._waits_for_client else "stop")
        yield {"type": "finish", "finishReason": reason}


def ui_messages(sender: Sender, entries: Sequence[Entry], approvals: Sequence[Json]) -> Iterator[Json]:
    # By their call's id. A decision may come many messages after its question.
    calls: dict[str, Json] = {}
    for entry in entries:
        parts = [_user_part(part) for part in sender.parts(entry.said)] if entry.said else []
        for turn_id, messages in entry.turns.items():
            parts.append({"type": "step-start"})
            for item in sender.stored_items(turn_id, messages, approvals):
                parts += _new_parts(item, calls)
            if turn_id in entry.questions:
                parts.append(question_part(entry.questions[turn_id]))
        if any(part["type"] != "step-start" for part in parts):
            yield {"id": entry.id, "role": "user" if entry.said else "assistant", "parts": parts}


def question_part(question: Json) -> Json:
    return {"type": "data-question", "id": question["id"], "data": question}


def _user_part(part: Json) -> Json:
    if part["type"] == "text":
        return part
    url = part["image_url"]["url"]
    media_type = url[5:100].partition(";")[0] if url.startswith("data:") else "image/*"
    return {"type": "file", "mediaType": media_type, "url": url}


def _new_parts(item: Item, calls: dict[str, Json]) -> Iterator[Json]:
    if isinstance(item, Text):
        yield {"type": "text", "text": item.text, "state": "done"}
    elif isinstance(item, Call):
        calls[item.id] = {"type": f"tool-{item.name}", "state": "input-available"} | _call_fields(item)
        yield calls[item.id]
    elif isinstance(item, Held):
        if item.id not in calls:
            yield from _new_parts(asked_call(item), calls)
        status = item.approval["status"]
        approval = {"id": item.approval["id"]} | (
            {} if status == "pending" else {"approved": status == "approved"}
        )
        calls[item.id] |= {"state": _STATES.get(status, "output-denied"), "approval": approval}
    elif isinstance(item, Result) and item.id in calls:
        calls[item.id] |= {"state": "output-available", "output": as_value(item.content)}


def _call_fields(call: Call) -> Json:
    """The fields of a tool call's chunk or part.

    Without `providerExecuted`, the page's `onToolCall` is asked to run the call.
    """
    fields = {"toolCallId": call.id, "input": as_value(call.arguments or "{}")}
    return fields if call.for_client else fields | {"providerExecuted": True}
