"""One message as another program wrote it, turned into messages in OpenAI's chat format."""

import re
from collections import Counter
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, message_problem, text_of
from turnlane.transcripts.fields import key_of, leave_out, listed, take, take_text
from turnlane.transcripts.messages.attachments import attachment
from turnlane.transcripts.messages.content_blocks import Piece, call_pieces, kind_of, pieces, result
from turnlane.transcripts.messages.doubts import check_other_texts, check_rest, check_roles_agree
from turnlane.transcripts.messages.markup import reply_pieces
from turnlane.transcripts.messages.pairs import take_pair
from turnlane.transcripts.messages.replies import REPLY
from turnlane.transcripts.messages.speakers import is_part, take_role
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord

_ATTACHMENTS = "attachments files images photos videos audiofiles"
_CALLS = "toolcalls functioncall toolinvocations"
_CHAT_PARTS = ("text", "image_url", "input_audio", "file")
_NAME_THE_TEXT = "Name the one that holds its text with --content-field"
# Model servers refuse any other name.
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


def chat_messages(item: Json, options: ReadOptions, notes: Counter[str], *, is_row: bool) -> list[Message]:
    """Turn one item into messages. A call's or a result's id is empty if the file has none."""
    if _is_bare_text(item, options):
        return [dict(item)]
    if is_part(item, options):
        return _assembled("assistant", list(pieces(item, notes)))
    rest = dict(item)
    left_out = "cells of the column" if is_row else "values of the message field"
    if pair := take_pair(rest, options):
        leave_out(rest, notes, left_out)
        return [made for each in pair for made in chat_messages(each, options, notes, is_row=is_row)]
    check_roles_agree(rest, options)
    if (role := take_role(rest, options)) == "skip":
        notes["messages of a role to skip were left out"] += 1
        return []
    content = _take_content(role, rest, options, notes)
    if role == "tool":
        if isinstance(extra := rest.get("additional_kwargs"), dict) and not extra.keys() & rest.keys():
            rest |= rest.pop("additional_kwargs")
        call_id, name = take_text(rest, "toolcallid tooluseid callid"), take_text(rest, "name toolname")
        holds_results = isinstance(content, list) and content and all(map(_is_result, content))
        found = (
            [*pieces(content, notes)]
            if holds_results
            else [Piece("result", result(call_id, name, content, notes))]
        )
    elif role == "call":
        role, found = "assistant", list(call_pieces(content, notes))
    else:
        found = _said(role, content, rest, notes)
    messages = _assembled(role, found)
    if not messages:
        if any(piece.kind == "unknown" and "part_kind" not in piece.value for piece in found):
            raise BadRecord(f"has no part that can be read (its fields: {listed(item)}). {_NAME_THE_TEXT}")
        if content or role == "tool":
            notes["messages with nothing else in them were left out"] += 1
        else:
            messages = [{"role": role, "content": ""}]
    if len(messages) == 1 and messages[0]["role"] == role:
        if is_chat_message(item) and _is_plain(content) and text_of(item) == text_of(messages[0]):
            messages[0]["content"] = content
        if not is_row and isinstance(rest.get("name"), str) and _NAME.fullmatch(rest["name"]):
            messages[0]["name"] = rest.pop("name")
    if rest.pop("isMeta", None) is True:
        messages = [each | {"role": "system"} if each["role"] == "user" else each for each in messages]
    check_rest(rest, messages, options)
    if messages and not _is_rendered(content):
        check_other_texts(rest, messages, options)
    leave_out(rest, notes, left_out)
    return messages


def _is_rendered(content: Any) -> bool:
    """Whether the content is a list of parts. A field of text beside that is only a rendering of them."""
    return isinstance(content, list) and bool(content)


def _is_bare_text(item: Json, options: ReadOptions) -> bool:
    """Whether the item is just a role and a text. Most messages are, and need no conversion."""
    if len(item) != 2 or options.roles or options.role_field or options.content_field:
        return False
    text = item.get("content")
    return item.get("role") in ("user", "assistant") and isinstance(text, str) and "<" not in text


def is_chat_message(item: Any) -> bool:
    if message_problem(item):
        return False
    parts = content if isinstance(content := item.get("content"), list) else []
    return all(part["type"] in _CHAT_PARTS and part["type"] in part for part in parts)


def _is_plain(content: Any) -> bool:
    """Whether the content is empty or a list of text parts.

    That stays as it is, since a conversation's id may be made from it.
    """
    if isinstance(content, list):
        return bool(content) and all(len(part) == 2 and isinstance(part.get("text"), str) for part in content)
    return bool(content == "")


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and any(piece.kind == "result" for piece in pieces(part, Counter()))


def _is_call(part: Any) -> bool:
    return isinstance(part, dict) and kind_of(part)[1] == "call"


def _are_parts(value: Any) -> bool:
    return value == [] or (
        isinstance(value, list) and any(isinstance(p, dict) and kind_of(p)[1] for p in value)
    )


def _take_content(role: str, rest: Json, options: ReadOptions, notes: Counter[str]) -> Any:
    keys = options.fields("content", rest)
    match rest.get("output"):
        # Open WebUI's `content` is only a rendering of this list.
        case [*_, {"type": "message"}] if role == "assistant" and not options.content_field:
            keys.insert(0, "output")
    if not options.content_field:
        if isinstance(rest.get("parts"), list) and any(map(_is_call, rest["parts"])):
            # The AI SDK's `content` is only the text of these.
            keys.insert(0, "parts")
        keys += [
            key for key in rest if fold(key) in ("blocks", "items") and _are_parts(rest[key]) and not keys
        ]
        if role == "assistant" and (reply := key_of(rest, REPLY)) and isinstance(rest[reply], str):
            keys.append(reply)
    if not keys:
        if key_of(rest, f"{_CALLS} refusal {_ATTACHMENTS}") is None:
            raise BadRecord(f"has no content (its fields: {listed(rest)}). {_NAME_THE_TEXT}")
        return None
    content = rest.pop(key := next((key for key in keys if rest[key] or rest[key] == 0), keys[0]))
    if fold(key) == "text" and isinstance(content, list) and all(map(_is_span, content)):
        # Telegram cuts one text wherever its style changes.
        for span in content:
            leave_out({k: v for k, v in span.items() if k != "text"} if isinstance(span, dict) else {}, notes)
        return "".join(span if isinstance(span, str) else span["text"] for span in content)
    return content


def _is_span(span: Any) -> bool:
    return isinstance(span.get("text") if isinstance(span, dict) else span, str)


def _said(role: str, content: Any, rest: Json, notes: Counter[str]) -> list[Piece]:
    found: list[Piece] = []
    for piece in pieces(
        content if content not in (None, "", []) else take_text(rest, "refusal") or None, notes
    ):
        found += reply_pieces(piece.value, notes) if (role, piece.kind) == ("assistant", "text") else [piece]
    for key in [key for key in rest if fold(key) in _ATTACHMENTS.split() and isinstance(rest[key], list)]:
        for file in rest.pop(key):
            fields = dict(file) if isinstance(file, dict) else {"url": file}
            kind, value = attachment(f"{key} {fields.get('type')}", fields, notes)
            found.append(
                Piece(kind, f"\n{value}" if kind == "text" and any(p.value for p in found) else value)
            )
            leave_out(fields, notes, "values of the attachment field")
    calls = take(rest, _CALLS)
    if calls is None and isinstance(rest.get("additional_kwargs"), dict):
        rest["additional_kwargs"] = extra = dict(rest["additional_kwargs"])
        calls = take(extra, _CALLS)
    # LangChain lists a call both among the parts and in `tool_calls`.
    seen = {piece.value["id"] for piece in found if piece.kind == "call"} - {""}
    more = call_pieces(calls, notes)
    return found + [p for p in more if p.value["id" if p.kind == "call" else "tool_call_id"] not in seen]


def _assembled(role: str, found: list[Piece]) -> list[Message]:
    """Join pieces into messages in their order, except that results go before a user's text: they must follow their
    calls.
    """
    messages: list[Message] = []
    run: list[Piece] = []
    for piece in found:
        if piece.kind in ("result", "system") and (role == "assistant" or piece.kind == "system"):
            messages += _message(role, run)
            run = []
        if piece.kind == "result":
            messages.append({"role": "tool", **piece.value})
        elif piece.kind == "system":
            messages.append({"role": "system", "content": piece.value})
        else:
            run.append(piece)
    return messages + _message(role, run)


def _message(role: str, run: list[Piece]) -> list[Message]:
    said = [piece for piece in run if piece.kind in ("text", "media") and piece.value]
    content: Any
    if all(piece.kind == "text" for piece in said):
        content = "\n".join(piece.value for piece in said)
    else:
        content = [{"type": "text", "text": value} if kind == "text" else value for kind, value in said]
    if calls := [piece.value for piece in run if piece.kind == "call"]:
        return [{"role": role, "content": content or None, "tool_calls": calls}]
    if not content and any(piece.kind == "pointer" for piece in run):
        # It was still a turn, and model servers refuse an empty message.
        content = "[attachment]"
    return [{"role": role, "content": content}] if content else []
