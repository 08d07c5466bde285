"""Between stored chat messages and LangChain's."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage
from pydantic_core import to_jsonable_python

from turnlane.core.jsonio import Json, clean, copy_json
from turnlane.core.messages import Message, text_of
from turnlane.engines.chat import endings
from turnlane.engines.steps.transcript import new_call

# The field of a stored assistant message that only this engine reads.
FIELD = "langgraph"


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
    """Without its calls. Signatures and reasoning, which providers need back, are kept in `FIELD`."""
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
    return stored | {FIELD: {"message": _as_json(kept)}} if kept else stored


def chat_call(call: ToolCall) -> Json:
    return new_call(call["name"], json.dumps(_as_json(call["args"]), ensure_ascii=False), call["id"])


def _as_json(value: object) -> Any:
    return clean(to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=str))


def stopped_short(message: BaseMessage) -> str | None:
    about = message.response_metadata
    details = about.get("incomplete_details") or {}
    reason = about.get("finish_reason") or about.get("stop_reason") or details.get("reason")
    return endings.incomplete_for(reason)


def messages_in(state: object) -> list[Any]:
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    return list(found) if isinstance(found, list | tuple) else []
