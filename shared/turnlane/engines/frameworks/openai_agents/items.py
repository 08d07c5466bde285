"""Converts between chat messages and the SDK's items, which are those of the Responses API."""

from collections.abc import Iterable, Sequence
from typing import Any

from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import ResponseOutputItem

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.engines.frameworks.openai_agents import internals
from turnlane.engines.prompt.fields import ENGINE_FIELDS
from turnlane.engines.prompt.sequence import tool_result
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools.outcomes import A_FILE

# The field of a calling message for what its provider needs back: reasoning, signatures and hosted calls.
KEPT = ENGINE_FIELDS["openai-agents"]


class CallIds:
    """Makes call ids unique. Models repeat call ids, and the SDK drops or refuses a call whose id it has seen."""

    def __init__(self, earlier: Iterable[Json] = ()) -> None:
        self._seen: set[str] = {item["call_id"] for item in earlier if "call_id" in item}

    def unique(self, wanted: str) -> str:
        found = wanted
        while not found or found in self._seen:
            found = f"{found[:28] or 'call'}_{len(self._seen)}" + "x" * (found != wanted)
        self._seen.add(found)
        return found


class Dialect:
    def from_chat(self, messages: Sequence[Message], tag: str) -> list[Json]:
        return as_input(messages, CallIds())

    def to_chat(self, messages: Sequence[Json]) -> list[Message]:
        """Convert items to chat messages, leaving out those with no chat form, such as reasoning and hosted calls."""
        chat: list[Message] = []
        for item in messages:
            if item.get("type") == "function_call":
                if not chat or chat[-1]["role"] != "assistant":
                    chat.append({"role": "assistant", "content": None})
                chat[-1].setdefault("tool_calls", []).append(
                    new_call(item["name"], item["arguments"], item["call_id"])
                )
            elif item.get("type") == "function_call_output":
                chat.append(tool_result(item["call_id"], text_of_output(item["output"])))
            elif "role" in item:
                content = item.get("content") or ""
                parts = content if isinstance(content, str) else list(map(_as_chat_part, content))
                chat.append({"role": item["role"], "content": parts})
        return chat


def text_of_output(output: str | list[Json]) -> str:
    return output if isinstance(output, str) else "\n".join(part.get("text", A_FILE) for part in output)


def _as_chat_part(part: Json) -> Json:
    if part.get("type") == "input_image":
        detail = {} if part.get("detail", "auto") == "auto" else {"detail": part["detail"]}
        return {"type": "image_url", "image_url": {"url": part.get("image_url"), **detail}}
    if part.get("type") == "input_file":
        return {"type": "file", "file": {name: value for name, value in part.items() if name != "type"}}
    text = part.get("text", part.get("refusal"))
    return part if text is None else {"type": "text", "text": text}


def as_input(messages: Iterable[Message], ids: CallIds) -> list[Any]:
    items: list[Json] = []
    waiting: list[tuple[str, str]] = []
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "tool":
            pair = next(pair for pair in waiting if pair[0] == message["tool_call_id"])
            waiting.remove(pair)
            items.append({"type": "function_call_output", "call_id": pair[1], "output": text_of(message)})
        elif calls := message.get("tool_calls"):
            waiting = [(call["id"], ids.unique(call["id"])) for call in calls]
            # OpenAI needs no reasoning of earlier turns, and refuses an item that it no longer has.
            kept = [item for item in _kept(message) if item.get("provider_data")]
            items += _calling(message, [call_id for _, call_id in waiting], kept)
        elif role == "user" and isinstance(content, list):
            items.append({"role": role, "content": [_part(part) for part in content]})
        else:
            items.append({"role": role, "content": text_of(message)})
    return items


def as_output(message: Message, call_ids: list[str]) -> list[Any]:
    """A saved message that calls tools, as its model gave it."""
    items = _calling(message, call_ids, _kept(message))
    return [internals.unchecked(ResponseOutputItem, item) for item in items]


def as_message(output: list[Any]) -> Message:
    calls = [
        new_call(item.name, item.arguments, item.call_id) for item in output if item.type == "function_call"
    ]
    parts = [part for item in output if item.type == "message" for part in item.content]
    text = "".join(getattr(part, "text", "") for part in parts)
    message: Message = {"role": "assistant", "content": text or None, "tool_calls": calls}
    items = [item.model_dump(mode="json", exclude_unset=True, warnings=False) for item in output]
    if not all(map(_is_plain, items)):
        # The text and the arguments are stored once, in the message.
        said = {"message": "content", "function_call": "arguments"}
        message[KEPT] = [{key: item[key] for key in item if key != said.get(item["type"])} for item in items]
    return message


def _is_plain(item: Json) -> bool:
    signed = "thought_signature" in (item.get("provider_data") or ())
    return item["type"] in ("message", "function_call") and not signed and not item.get("namespace")


def _kept(message: Message) -> list[Json]:
    kept = message.get(KEPT)
    return [item for item in kept if isinstance(item, dict)] if isinstance(kept, list) else []


def _calling(message: Message, call_ids: list[str], kept: list[Json]) -> list[Json]:
    """The message's text and calls, each in its place among the kept items."""
    said: dict[str, list[Json]] = {"message": [], "function_call": []}
    if text := text_of(message):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        said["message"] = [{"role": "assistant", "status": "completed", "content": content}]
    for call, call_id in zip(message["tool_calls"], call_ids, strict=True):
        function = call["function"]
        said["function_call"].append(
            {"call_id": call_id, "name": function["name"], "arguments": function["arguments"]}
        )
    items = []
    for item in kept:
        if (kind := str(item.get("type"))) not in said:
            items.append(dict(item))
        elif said[kind]:
            items.append(item | said[kind].pop(0))
    items += [{"type": "message", "id": FAKE_RESPONSES_ID, **each} for each in said["message"]]
    return items + [{"type": "function_call", **each} for each in said["function_call"]]


def _part(part: Json) -> Json:
    kind = part.get("type")
    if kind == "text":
        return {"type": "input_text", "text": part.get("text", "")}
    if kind == "image_url":
        image = part["image_url"] if isinstance(part["image_url"], dict) else {"url": part["image_url"]}
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return {"type": "input_file", **part["file"]} if kind == "file" else part
