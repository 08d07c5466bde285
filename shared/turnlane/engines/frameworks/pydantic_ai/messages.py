"""Between stored chat messages, Pydantic AI's, and the JSON in which a record keeps those."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from pydantic_ai import messages as ai

from turnlane.core.jsonio import Json, clean, dumps, encode
from turnlane.core.messages import Message, text_of
from turnlane.engines.prompt.fields import ENGINE_FIELDS
from turnlane.engines.prompt.sequence import tool_result
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools.outcomes import A_FILE

# Holds a response whole, if its provider needs more of it back than text and calls.
KEPT = ENGINE_FIELDS["pydantic-ai"]


class Dialect:
    def from_chat(self, messages: Sequence[Message], tag: str) -> list[Json]:
        return dump(from_chat(messages))

    def to_chat(self, messages: Sequence[Json]) -> list[Message]:
        chat: list[Message] = []
        for message in load(messages):
            if isinstance(message, ai.ModelResponse):
                chat.append(to_chat(message))
            else:
                chat += filter(None, map(_request_as_chat, message.parts))
        return chat


def dump(messages: Iterable[ai.ModelMessage]) -> list[Json]:
    """Convert messages to JSON, with one request for each part, since the framework joins requests.

    Their instructions are left out, because they are made anew each time.
    """
    apart: list[ai.ModelMessage] = []
    for each in messages:
        is_response = isinstance(each, ai.ModelResponse)
        apart += [each] if is_response else [ai.ModelRequest([p], metadata=each.metadata) for p in each.parts]  # type: ignore[list-item]
    return list(clean(ai.ModelMessagesTypeAdapter.dump_python(apart, mode="json", fallback=str)))


def load(dumped: Sequence[Json]) -> list[ai.ModelMessage]:
    return ai.ModelMessagesTypeAdapter.validate_json(encode(dumped))


def _request_as_chat(part: ai.ModelRequestPart) -> Message | None:
    if isinstance(part, ai.ToolReturnPart):
        return tool_result(part.tool_call_id, part.model_response_str())
    if isinstance(part, ai.SystemPromptPart):
        return {"role": "system", "content": part.content}
    if isinstance(part, ai.UserPromptPart):
        content = part.content
        return {
            "role": "user",
            "content": content if isinstance(content, str) else list(map(_as_part, content)),
        }
    said = getattr(part, "model_response", None)
    if said and getattr(part, "tool_name", None):
        return tool_result(getattr(part, "tool_call_id", ""), said())
    return said and {"role": "user", "content": said()}


def _as_part(content: ai.UserContent) -> Json:
    if isinstance(content, ai.ImageUrl) or (isinstance(content, ai.BinaryContent) and content.is_image):
        url = content.url if isinstance(content, ai.ImageUrl) else content.data_uri
        detail = (content.vendor_metadata or {}).get("detail")
        return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail else {})}
    if isinstance(content, ai.BinaryContent):
        return {"type": "file", "file": {"file_data": content.data_uri}}
    text = content if isinstance(content, str) else getattr(content, "content", A_FILE)
    return {"type": "text", "text": str(text)}


def from_chat(messages: Sequence[Message]) -> list[ai.ModelMessage]:
    """Convert chat messages, in which each result must follow its call.

    Some providers refuse a repeated call id, so the earlier calls with that id are renamed.
    """
    converted: list[ai.ModelMessage] = []
    calls: list[tuple[str, ai.ToolCallPart]] = []
    last_use = {
        call["id"]: call for message in messages for call in message.get("tool_calls") or () if call["id"]
    }
    for index, message in enumerate(messages):
        part: ai.ModelRequestPart
        if message["role"] == "assistant":
            response, calls = _response(message), []
            for call, made in zip(message.get("tool_calls") or (), response.tool_calls, strict=True):
                if last_use.get(call["id"]) is not call:
                    made.tool_call_id = f"call_{index}_{len(calls)}"
                calls.append((call["id"], made))
            converted += [response] if response.parts else []
            continue
        if message["role"] == "tool":
            _, made = calls.pop([call_id for call_id, _ in calls].index(message["tool_call_id"]))
            part = ai.ToolReturnPart(made.tool_name, text_of(message), made.tool_call_id)
        elif message["role"] == "user":
            content = message["content"]
            part = ai.UserPromptPart(content if isinstance(content, str) else list(map(_content, content)))
        else:
            part = ai.SystemPromptPart(text_of(message))
        converted.append(ai.ModelRequest([part]))
    return converted


def to_chat(response: ai.ModelResponse) -> Message:
    message = _text_and_calls(response)
    if not all(map(_is_plain, response.parts)):
        kept = ai.ModelResponse(
            response.parts, model_name=response.model_name, provider_name=response.provider_name
        )
        [message[KEPT]] = ai.ModelMessagesTypeAdapter.dump_python([kept], mode="json", exclude_none=True)
    return message


def chat_call(part: ai.ToolCallPart) -> Json:
    arguments = part.args if isinstance(part.args, str) else dumps(part.args or {})
    return new_call(part.tool_name, arguments or "{}", part.tool_call_id)


def _text_and_calls(response: ai.ModelResponse) -> Message:
    text = "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))
    calls = {"tool_calls": list(map(chat_call, response.tool_calls))} if response.tool_calls else {}
    return {"role": "assistant", "content": text or None, **calls}


def _is_plain(part: ai.ModelResponsePart) -> bool:
    return isinstance(part, ai.TextPart | ai.ToolCallPart) and not part.provider_details


def _response(message: Message) -> ai.ModelResponse:
    text, calls = text_of(message), message.get("tool_calls") or []
    if KEPT in message:
        with suppress(ValueError):
            [kept] = ai.ModelMessagesTypeAdapter.validate_python([message[KEPT]])
            if isinstance(kept, ai.ModelResponse):
                said = _text_and_calls(kept)
                # The stored message takes priority, since it may have been edited.
                if (text_of(said), said.get("tool_calls", [])) == (text, calls):
                    return kept
    made = [
        ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"]) for call in calls
    ]
    return ai.ModelResponse([ai.TextPart(text), *made] if text else made)


def _content(part: Json) -> ai.UserContent:
    kind, value = part["type"], part.get(part["type"])
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if kind == "image_url":
            image: Json = value if isinstance(value, dict) else {"url": value}
            detail = {"detail": image["detail"]} if image.get("detail") else None
            if not image["url"].startswith("data:"):
                return ai.ImageUrl(image["url"], vendor_metadata=detail)
            binary = ai.BinaryContent.from_data_uri(image["url"])
            binary.vendor_metadata = detail
            return binary
        if kind == "file":
            return ai.BinaryContent.from_data_uri(part[kind]["file_data"])
        if kind == "input_audio":
            media_type = "audio/mpeg" if part[kind]["format"] == "mp3" else f"audio/{part[kind]['format']}"
            return ai.BinaryContent.from_data_uri(f"data:{media_type};base64,{part[kind]['data']}")
    text = part.get("text")
    return text if isinstance(text, str) else f"[An attachment ({kind[:50]}) that cannot be shown.]"
