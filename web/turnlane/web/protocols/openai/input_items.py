"""From a request's items to stored messages. These hold only fields that model servers know."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.turn_options import TurnOptions
from turnlane.features.files.types import named_file
from turnlane.web.protocols.openai.requests import MAX_ITEMS, read, unsupported


class _Part(BaseModel):
    # Clients send earlier output back with its ids, its statuses and fields of their own.
    model_config = ConfigDict(strict=True, extra="ignore")


class _MessageItem(_Part):
    role: Literal["user", "assistant", "system", "developer"]
    content: Any
    phase: Literal["commentary", "final_answer"] | None = None


class _Call(_Part):
    call_id: str = Field(min_length=1)
    name: str = Field(min_length=1)
    arguments: str
    extra_content: Json | None = None


class _CallOutput(_Part):
    call_id: str = Field(min_length=1)
    output: Any


class _Text(_Part):
    text: str


class _Refusal(_Part):
    refusal: str


class _Image(_Part):
    image_url: str
    detail: Literal["auto", "low", "high", "original"] | None = None


class _File(_Part):
    file_data: str
    filename: str | None = None


class Input(NamedTuple):
    messages: list[Message]
    options: TurnOptions


def read_items(items: object, param: str) -> Input:
    if isinstance(items, str):
        return Input([{"role": "user", "content": items}], {})
    if not isinstance(items, list) or len(items) > MAX_ITEMS:
        raise InvalidRequest(f"{param} must be text or a list of up to {MAX_ITEMS:,} items.", param=param)
    messages: list[Message] = []
    phases: dict[str, str] = {}
    call_ids: set[str] = set()
    for index, item in enumerate(items):
        place = f"{param}[{index}]"
        kind = item.get("type") if isinstance(item, dict) else None
        if kind == "function_call":
            call = read(_Call, item, place)
            # Model servers want the calls of one step, and the text before them, in a single message.
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            if "tool_calls" not in messages[-1]:
                call_ids.clear()
            if call.call_id in call_ids:
                raise InvalidRequest(
                    f"{place} repeats the call_id of another call.", param=f"{place}.call_id"
                )
            call_ids.add(call.call_id)
            function = {"name": call.name, "arguments": call.arguments}
            calls = messages[-1].setdefault("tool_calls", [])
            signed = {"extra_content": call.extra_content} if call.extra_content else {}
            calls.append({"id": call.call_id, "type": "function", "function": function, **signed})
        elif kind == "function_call_output":
            result = read(_CallOutput, item, place)
            content = _content(result.output, f"{place}.output")
            messages.append({"role": "tool", "tool_call_id": result.call_id, "content": content})
        elif kind in (None, "message"):
            said = read(_MessageItem, item, place)
            if said.phase:
                phases[str(len(messages))] = said.phase
            messages.append(_message(said, f"{place}.content"))
        else:
            raise unsupported(f"{place}.type", "Send message, function_call or function_call_output items.")
    return Input(messages, {"phases": phases} if phases else {})


def _message(item: _MessageItem, param: str) -> Message:
    message = {"role": item.role, "content": _content(item.content, param)}
    parts = item.content if isinstance(item.content, list) else []
    if item.role == "assistant" and [part["type"] for part in parts] == ["refusal"]:
        message["refusal"] = message["content"]
    return message


def _content(content: object, param: str) -> str | list[Json]:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise InvalidRequest(f"{param} must be text or a list of parts.", param=param)
    parts = [_part(part, f"{param}[{index}]") for index, part in enumerate(content)]
    # Servers of text-only models often refuse a list.
    if len(parts) == 1 and parts[0]["type"] == "text":
        return str(parts[0]["text"])
    return parts or ""


def _part(part: object, param: str) -> Json:
    if not isinstance(part, dict):
        raise InvalidRequest(f"{param} should be an object.", param=param)
    given = {
        name: part[name] for name in ("file_id", "filename", "detail") if part.get(name) not in (None, "auto")
    }
    if part.get("type") in ("input_image", "input_file") and named_file(
        stored := {"type": "file", "file": given}
    ):
        return stored
    for name in ("file_id", "file_url"):
        if part.get(name):
            raise unsupported(f"{param}.{name}", "Send image_url, file_data, or an id from POST /v1/files.")
    match part.get("type"):
        case "input_text" | "output_text" | "text":
            return {"type": "text", "text": read(_Text, part, param).text}
        case "refusal":
            return {"type": "text", "text": read(_Refusal, part, param).refusal}
        case "input_image":
            image = read(_Image, part, param)
            detail = {} if image.detail in (None, "auto") else {"detail": image.detail}
            return {"type": "image_url", "image_url": {"url": image.image_url, **detail}}
        case "input_file":
            return {"type": "file", "file": read(_File, part, param).model_dump(exclude_none=True)}
    raise unsupported(f"{param}.type", "Send input_text, output_text, refusal, input_image or input_file.")
