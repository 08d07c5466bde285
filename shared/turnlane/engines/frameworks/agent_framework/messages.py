"""Converts between stored chat messages and the framework's."""

import mimetypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import cast
from urllib.parse import urlsplit

import agent_framework as af
from agent_framework.exceptions import ContentError

from turnlane.core.jsonio import Json, copy_json
from turnlane.core.messages import Message, as_parts, text_of
from turnlane.engines.frameworks.record import UNRECORDED
from turnlane.engines.frameworks.replies import as_json
from turnlane.engines.prompt.fields import ENGINE_FIELDS
from turnlane.engines.prompt.sequence import tool_result
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools.outcomes import as_text

# Holds a message's reasoning, and its place among the text and the calls. Only its own model can read it.
_EXTRA = ENGINE_FIELDS["agent-framework"]


# In a recorded message that has reasoning: the client and the model that wrote it.
_SOURCE = "turnlane_source"
# The property that marks one of Turnlane's notes, which is never recorded.
_IS_NOTE = "turnlane_note"


class Dialect:
    def from_chat(self, messages: Sequence[Message], tag: str) -> list[Json]:
        dumped = []
        for stored, message in zip(messages, from_chat(messages, None), strict=True):
            if tag.startswith(UNRECORDED):
                message.additional_properties[_IS_NOTE] = True
            extra = stored.get(_EXTRA)
            dumped += [dump(message, extra.get("source") if isinstance(extra, dict) else None)] * bool(
                message.contents
            )
        return dumped

    def to_chat(self, messages: Sequence[Json]) -> list[Message]:
        chat: list[Message] = []
        for dumped in messages:
            message = load(dumped, source := dumped.get(_SOURCE))
            results = [each for each in message.contents if each.type == "function_result"]
            chat += [tool_result(each.call_id or "", as_text(each.result or "")) for each in results]
            if message.role == "assistant":
                chat.append(to_chat(message.contents, source or ""))
            elif not results:
                chat.append(
                    {"role": message.role, "content": list(filter(None, map(_as_part, message.contents)))}
                )
        return chat


def dump(message: af.Message, source: str | None) -> Json:
    has_reasoning = any(each.type == "text_reasoning" for each in message.contents)
    return cast(Json, as_json(message.to_dict())) | ({_SOURCE: source} if has_reasoning else {})


def load(dumped: Json, source: str | None) -> af.Message:
    fields = copy_json(dumped)
    if fields.pop(_SOURCE, source) != source:
        fields["contents"] = [each for each in fields["contents"] if each["type"] != "text_reasoning"]
    return af.Message.from_dict(fields)


def is_recorded(message: af.Message) -> bool:
    return _IS_NOTE not in message.additional_properties


def _as_part(content: af.Content) -> Json | None:
    if content.type == "text":
        return {"type": "text", "text": content.text or ""}
    if not content.uri:
        return None
    if (content.media_type or "").startswith("image/"):
        detail = {name: value for name, value in content.additional_properties.items() if name == "detail"}
        return {"type": "image_url", "image_url": {"url": content.uri, **detail}}
    return {"type": "file", "file": {"file_data": content.uri}}


def is_call(content: af.Content) -> bool:
    """Whether this is a call for the agent to run. Calls that the provider has run itself do not count."""
    return content.type == "function_call" and not content.informational_only and not content.hosted


def contents_of(messages: Iterable[af.Message]) -> list[af.Content]:
    return [content for message in messages for content in message.contents]


def to_chat(contents: Sequence[af.Content], source: str) -> Message:
    text = "".join(content.text or "" for content in contents if content.type == "text")
    message: Message = {"role": "assistant", "content": text or None}
    if calls := [content for content in contents if is_call(content)]:
        message["tool_calls"] = [
            new_call(call.name or "", as_text(call.arguments or "{}"), call.call_id) for call in calls
        ]
    if any(content.type == "text_reasoning" for content in contents):
        message[_EXTRA] = {"source": source, "parts": [_kept(content) for content in contents]}
    return message


def _kept(content: af.Content) -> Json | str:
    return content.type if content.type == "text" or is_call(content) else content.to_dict()


def from_chat(messages: Iterable[Message], source: str | None) -> list[af.Message]:
    """One framework message for each stored one. With a `source`, they have only the reasoning that it wrote.

    Repeated call ids are made distinct, since some providers refuse them.
    """
    converted: list[af.Message] = []
    used: set[str] = set()
    waiting: dict[str, list[str]] = {}
    for message in messages:
        role = "system" if message["role"] == "developer" else message["role"]
        if role == "tool":
            call_id = waiting[message["tool_call_id"]].pop(0)
            contents = [af.Content.from_function_result(call_id, result=text_of(message))]
        else:
            contents = _in_order(message, source)
        for call in filter(is_call, contents):
            stored = call.call_id or ""
            call.call_id = stored if stored and stored not in used else f"call_again_{len(used)}"
            used.add(call.call_id)
            waiting.setdefault(stored, []).append(call.call_id)
        converted.append(af.Message(role, contents))
    return converted


def _in_order(message: Message, source: str | None) -> list[af.Content]:
    calls = [
        af.Content.from_function_call(
            call["id"], call["function"]["name"], arguments=call["function"]["arguments"]
        )
        for call in message.get("tool_calls") or ()
    ]
    said, extra = list(_parts(message.get("content"))), message.get(_EXTRA)
    ordered: list[af.Content] = []
    if message["role"] == "assistant" and isinstance(extra, dict) and source in (None, extra.get("source")):
        for part in extra["parts"] if isinstance(extra.get("parts"), list) else ():
            if isinstance(part, dict):
                with suppress(ContentError, TypeError, ValueError):
                    ordered.append(af.Content.from_dict(copy_json(part)))
            elif rest := said if part == "text" else calls:
                ordered.append(rest.pop(0))
    return [*ordered, *said, *calls]


def _parts(content: str | list[Json] | None) -> Iterator[af.Content]:
    parts = as_parts(content)
    for part in parts:
        if part["type"] in ("text", "refusal"):
            if text := part.get(part["type"]):
                yield af.Content.from_text(str(text))
            continue
        try:
            yield _media(part["type"], part[part["type"]])
        except (ContentError, LookupError, TypeError, ValueError, AttributeError):
            # It stays in the history, so an error would end every later turn too.
            yield af.Content.from_text(f"[A part of type {part['type'][:50]} cannot be shown.]")


def _media(kind: str, value: Json | str) -> af.Content:
    fields = {"url": value} if isinstance(value, str) else value
    if kind == "input_audio":
        return af.Content.from_uri(f"data:audio/{fields['format']};base64,{fields['data']}")
    if kind == "file":
        return af.Content.from_uri(fields["file_data"], name=fields.get("filename"))
    url, media_type = fields["url"], None
    if not url.startswith("data:"):
        guessed = mimetypes.guess_type(urlsplit(url).path)[0] or ""
        media_type = guessed if guessed.startswith("image/") else "image/jpeg"
    detail = {"detail": fields["detail"]} if "detail" in fields else None
    return af.Content.from_uri(url, media_type=media_type, additional_properties=detail)


def rejoined(prepare: Callable[..., list[Json]] | None, message: af.Message, sent: list[Json]) -> list[Json]:
    """Join the parts of a user's message again.

    The Chat Completions client makes a message of each part, and some servers refuse two in a row.
    """
    sent = list(prepare(message, sent)) if prepare else sent
    if len(sent) < 2 or any(each["role"] != "user" for each in sent):
        return sent
    parts: list[Json] = []
    for content in (each["content"] for each in sent):
        parts += as_parts(content)
    return [sent[0] | {"content": parts}]
