"""Between stored chat messages, LangChain's, and the JSON in which a record keeps those."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    messages_from_dict,
)

from turnlane.core.jsonio import Json, copy_json
from turnlane.core.messages import Message, text_of
from turnlane.engines.chat import endings
from turnlane.engines.frameworks.langgraph.values import SAFE_TYPES, pack, unpack
from turnlane.engines.frameworks.replies import as_json
from turnlane.engines.prompt.fields import ENGINE_FIELDS
from turnlane.engines.prompt.sequence import tool_result
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools.outcomes import A_FILE, as_text

# The field of a stored assistant message that only this engine reads.
FIELD = ENGINE_FIELDS["langgraph"]
_FILES = ("image", "image_url", "audio", "input_audio", "video", "file", "document")


def from_chat(message: Message) -> BaseMessage:
    role = message["role"]
    if role == "assistant":
        return _from_assistant(message)
    if role == "tool":
        return ToolMessage(text_of(message), tool_call_id=message["tool_call_id"])
    if role == "user":
        return HumanMessage(copy_json(message.get("content") or ""), name=message.get("name"))
    return SystemMessage(text_of(message))


def _from_assistant(message: Message) -> AIMessage:
    calls = [
        ToolCall(id=call["id"], name=call["function"]["name"], args=_arguments(call["function"]["arguments"]))
        for call in message.get("tool_calls") or ()
    ]
    plain = AIMessage(text_of(message), tool_calls=calls)
    with suppress(TypeError, ValueError, KeyError):
        whole = AIMessage(
            **{"content": plain.content, **copy_json(message[FIELD]["message"])}, tool_calls=calls
        )
        # The stored text takes priority, since it may have been edited.
        if whole.text == plain.text:
            return whole
    return plain


def _arguments(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text.strip() or "{}"), dict):
            return value
    return {"arguments": text}


def to_chat(message: AIMessage) -> Message:
    """Convert a message, but not its calls. Signatures and reasoning, which providers need back, go in `FIELD`."""
    extra = {k: v for k, v in message.additional_kwargs.items() if v and k not in ("tool_calls", "parsed")}
    kept: Json = {"additional_kwargs": extra} if extra else {}
    if isinstance(message.content, list):
        kept["content"] = message.content
    if kept:
        wanted = ("model_provider", "output_version")
        kept["response_metadata"] = {k: v for k, v in message.response_metadata.items() if k in wanted}
    if message.name:
        kept["name"] = message.name
    stored: Message = {"role": "assistant", "content": str(message.text) or None}
    return stored | {FIELD: {"message": as_json(kept)}} if kept else stored


def chat_call(call: ToolCall) -> Json:
    return new_call(call["name"], json.dumps(as_json(call["args"]), ensure_ascii=False), call["id"])


def fields_of(message: BaseMessage) -> Json:
    return {
        name: value for name, value in vars(message).items() if value or name in ("content", "tool_call_id")
    }


def dump(message: BaseMessage) -> Json:
    dumped = {}
    for name, value in fields_of(message).items():
        try:
            dumped[name] = pack(value, SAFE_TYPES)
        except (TypeError, ValueError):
            dumped[name] = as_json(value)
    return dumped


def load(dumped: Json) -> BaseMessage:
    data = {name: unpack(value, SAFE_TYPES) for name, value in dumped.items()}
    return messages_from_dict([{"type": data["type"], "data": data}])[0]


def message_id(tag: str, number: object = "") -> str:
    return f"turnlane-{tag}-{number}"


class Dialect:
    def from_chat(self, messages: Sequence[Message], tag: str) -> list[Json]:
        return [
            dump(from_chat(each)) | {"id": message_id(tag, number)} for number, each in enumerate(messages)
        ]

    def to_chat(self, messages: Sequence[Json]) -> list[Message]:
        return [_as_chat(load(each)) for each in messages]


def _as_chat(message: BaseMessage) -> Message:
    if isinstance(message, AIMessage):
        calls = [chat_call(call) for call in message.tool_calls]
        return to_chat(message) | ({"tool_calls": calls} if calls else {})
    if isinstance(message, ToolMessage):
        return tool_result(message.tool_call_id, text_of_result(message))
    if isinstance(message, SystemMessage):
        return {"role": "system", "content": str(message.text)}
    content = message.content
    parts = (
        content
        if isinstance(content, str)
        else [{"type": "text", "text": p} if isinstance(p, str) else p for p in content]
    )
    return {"role": "user", "content": parts} | ({"name": message.name} if message.name else {})


def text_of_result(result: ToolMessage) -> str:
    """Return a result's text for the transcript, with a placeholder for each image or file."""
    if isinstance(result.content, str):
        return result.content
    texts = []
    for block in result.content:
        if isinstance(block, str) or block.get("type") == "text":
            texts.append(block if isinstance(block, str) else str(block.get("text", "")))
        else:
            texts.append(A_FILE if block.get("type") in _FILES else as_text(block))
    return "\n".join(texts)


def stopped_short(message: BaseMessage) -> str | None:
    about = message.response_metadata
    details = about.get("incomplete_details") or {}
    reason = about.get("finish_reason") or about.get("stop_reason") or details.get("reason")
    return endings.incomplete_for(reason)


def messages_in(state: object) -> list[Any]:
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    return list(found) if isinstance(found, list | tuple) else []
