"""Anthropic's content blocks, as chat messages."""

from collections import Counter
from typing import Any

from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message, text_of

_OWN_TYPES = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image")


def has_blocks(content: list[Json]) -> bool:
    return any(part.get("type") in _OWN_TYPES for part in content)


def from_blocks(role: str, blocks: list[Json], notes: Counter[str]) -> list[Message]:
    """Tool results become messages of their own, so a user message that holds nothing else is no turn."""
    messages: list[Message] = []
    parts, calls = [], []
    for block in blocks:
        match block.get("type"):
            case "tool_use":
                calls.append(tool_call(block.get("id"), block.get("name"), block.get("input")))
            case "tool_result":
                content = _result_text(block.get("content"), notes)
                messages.append(
                    {"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": content}
                )
            case "thinking" | "redacted_thinking":
                notes["blocks of a model's reasoning were left out"] += 1
            case "image":
                parts.append(_image(block))
            case _:
                parts.append(block)
    if parts or calls:
        only_text = all(part.get("type") == "text" for part in parts)
        message: Message = {"role": role, "content": text_of({"content": parts}) if only_text else parts}
        if calls:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        messages.append(message)
    return messages


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else dumps({} if arguments is None else arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def _result_text(content: Any, notes: Counter[str]) -> str:
    if isinstance(content, list):
        if others := sum(not isinstance(part, dict) or "text" not in part for part in content):
            notes["parts of tool results that are not text were left out"] += others
        return text_of({"content": content})
    return content if isinstance(content, str) else "" if content is None else dumps(content)


def _image(block: Json) -> Json:
    match block.get("source"):
        case {"url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"media_type": str(media_type), "data": str(data)}:
            return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}
    return block
