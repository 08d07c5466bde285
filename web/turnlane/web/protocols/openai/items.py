"""From stored messages to items. A message is one item, and each of its tool calls is another."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import message_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, as_parts, text_of
from turnlane.core.turn_options import TurnOptions
from turnlane.features.responses.conversations import StoredMessage, no_item
from turnlane.web.protocols.openai.requests import ItemPage


def items_of(stored: StoredMessage) -> list[Json]:
    message, done = stored.message, {"status": "completed"}
    if message["role"] == "tool":
        content = message["content"]
        output = content if isinstance(content, str) else [_input_part(part) for part in content]
        head = {"id": "fco" + stored.id.removeprefix("msg"), "type": "function_call_output"}
        return [head | {"call_id": message["tool_call_id"], "output": output} | done]
    calls = [call_item(stored.id, call) for call in message.get("tool_calls") or ()]
    if calls and not message.get("content"):
        return calls
    item = {"id": stored.id, "type": "message", "role": message["role"], "content": _parts(message)} | done
    if phase := (stored.phases or {}).get(stored.id.rpartition("_")[2]):
        item["phase"] = phase
    return [item, *calls]


def input_items(turn: Json, options: TurnOptions) -> list[Json]:
    """The items that were sent with a turn, under the ids that they have or will have in the history."""
    return [
        item
        for index, message in enumerate([*options.get("preamble", []), *turn["input"]])
        if not message.get("deleted")
        for item in items_of(StoredMessage(message_id(turn["id"], index), message, options.get("phases")))
    ]


def call_item(stored_id: str, call: Json) -> Json:
    # Not the call's index, which would change when the call before it is deleted.
    mark = hashlib.blake2b(call["id"].encode(), digest_size=6).hexdigest()
    return {
        "id": f"fc{stored_id.removeprefix('msg')}_{mark}",
        "type": "function_call",
        "call_id": call["id"],
        "name": call["function"]["name"],
        "arguments": call["function"]["arguments"],
        "status": "completed",
        # Gemini's signature, which a client that keeps the history itself must send back.
        **({"extra_content": call["extra_content"]} if isinstance(call.get("extra_content"), dict) else {}),
    }


def text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def message_id_of(item_id: str) -> str:
    kind, _, rest = item_id.partition("_")
    return "msg_" + (rest.rpartition("_")[0] if kind == "fc" else rest)


def find_item(stored: Iterable[StoredMessage], item_id: str) -> Json:
    for message in stored:
        for item in items_of(message):
            if item["id"] == item_id:
                return item
    raise no_item()


def without_item(stored: StoredMessage, item_id: str) -> Message | None:
    """The message without one of its items, or None if nothing is left of it."""
    item, message = find_item([stored], item_id), stored.message
    calls = [call for call in message.get("tool_calls") or () if call["id"] != item.get("call_id")]
    if item["type"] != "function_call":
        return {"role": "assistant", "content": None, "tool_calls": calls} if calls else None
    if calls:
        return message | {"tool_calls": calls}
    rest = {name: value for name, value in message.items() if name != "tool_calls"}
    return rest if rest.get("content") else None


def page_of(ordered: list[Json], page: ItemPage, has_more: bool = False) -> Json:
    """Cut one page out of `ordered`, which is in the page's order, and holds the item that `after` names."""
    if page.after is not None:
        ids = [item["id"] for item in ordered]
        if page.after not in ids:
            raise InvalidRequest("after is not the id of an item of this list.", param="after")
        ordered = ordered[ids.index(page.after) + 1 :]
    return item_list(ordered[: page.limit], has_more=has_more or len(ordered) > page.limit)


def item_list(data: list[Json], has_more: bool = False) -> Json:
    # OpenAI's types allow no null here.
    first_id, last_id = (data[0]["id"], data[-1]["id"]) if data else ("", "")
    return {"object": "list", "data": data, "first_id": first_id, "last_id": last_id, "has_more": has_more}


def _parts(message: Message) -> list[Json]:
    content = message.get("content") or ""
    parts = as_parts(content)
    if message["role"] != "assistant":
        return [_input_part(part) for part in parts]
    if isinstance(refusal := message.get("refusal"), str) and refusal and text_of(message) in ("", refusal):
        return [{"type": "refusal", "refusal": refusal}]
    shown = map(_input_part, parts)
    return [text_part(part["text"]) if part["type"] == "input_text" else part for part in shown]


def _input_part(part: Json) -> Json:
    match part:
        case {"text": str(text)}:
            return {"type": "input_text", "text": text}
        case {"image_url": {"url": str(url)} as image}:
            return {"type": "input_image", "image_url": url, "detail": _detail(image)}
        case {"file": {"file_id": str(file_id), "sent_as": "image_url"} as image}:
            return {"type": "input_image", "file_id": file_id, "detail": _detail(image)}
        case {"file": dict(file)}:
            known = ("file_data", "file_id", "filename")
            return {"type": "input_file"} | {
                key: file[key] for key in known if isinstance(file.get(key), str)
            }
    # The native API stores any part, and most have no form as an item.
    return {"type": "input_text", "text": f"[{part['type']}]"}


def _detail(image: Mapping[str, Any]) -> str:
    return str(image["detail"]) if image.get("detail") in ("low", "high", "original") else "auto"
