"""Between chat messages and AG-UI's."""

import hashlib
import mimetypes
from collections import Counter
from collections.abc import Sequence

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.engines.tools.outcomes import A_FILE


class AgUiDialect:
    def from_chat(self, messages: Sequence[Message], tag: str) -> list[Json]:
        """Convert chat messages to AG-UI's.

        Each id is made from the message and its turn's place, so that it stays the same: a server that keeps threads
        goes by ids.
        """
        place, seen, converted = tag.partition(".")[0], Counter[str](), []
        for message in map(_as_sent, messages):
            said = hashlib.blake2b(ascii(message).encode(), digest_size=8).hexdigest()
            seen[said] += 1
            converted.append({"id": f"{place}-{said}-{seen[said]}", **message})
        return converted

    def to_chat(self, messages: Sequence[Json]) -> list[Message]:
        return [_as_chat(each) for each in messages if each["role"] not in ("reasoning", "activity")]


def result_text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", A_FILE) for part in content)


def _as_sent(message: Message) -> Json:
    role, content = message["role"], message.get("content")
    if role == "user" and isinstance(content, list):
        return {"role": role, "content": list(map(_part, content))}
    sent: Json = {"role": role, "content": text_of(message)}
    if role == "tool":
        sent["toolCallId"] = message["tool_call_id"]
    elif calls := message.get("tool_calls"):
        sent["toolCalls"] = [_call(each) for each in calls]
    return sent


def _call(call: Json) -> Json:
    # The keys get a fixed order, because a message's id is a hash of how it is written.
    function = {name: call["function"][name] for name in ("name", "arguments")}
    return {"id": call["id"], "type": "function", "function": function}


def _part(part: Json) -> Json:
    match part:
        case {"text": str(text)}:
            return {"type": "text", "text": text}
        case {"image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source(url)}
        case {"file": {"file_data": str(url)}} if url.startswith("data:"):
            return {"type": "document", "source": _source(url)}
        case {"input_audio": {"data": str(data), "format": str(kind)}}:
            media_type = mimetypes.types_map.get(f".{kind}", f"audio/{kind}")
            return {"type": "audio", "source": {"type": "data", "value": data, "mimeType": media_type}}
    return {"type": "text", "text": A_FILE}


def _source(url: str) -> Json:
    head, is_inline, data = url.partition(";base64,")
    if is_inline and head.startswith("data:"):
        return {"type": "data", "value": data, "mimeType": head.removeprefix("data:")}
    return {"type": "url", "value": url}


def _as_chat(message: Json) -> Message:
    chat: Message = {"role": message["role"], "content": result_text(message.get("content") or "")}
    if message["role"] == "tool":
        chat["tool_call_id"] = message["toolCallId"]
    elif calls := message.get("toolCalls"):
        chat["tool_calls"] = [_call(each) for each in calls]
    return chat
