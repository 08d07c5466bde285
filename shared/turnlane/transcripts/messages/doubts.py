"""Refuses a record that could be read only by guessing. Each refusal names the flag that settles it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.transcripts.fields import id_text
from turnlane.transcripts.messages.speakers import role_name, unwrapped
from turnlane.transcripts.names import ReadOptions, fold, is_bare_id
from turnlane.transcripts.problems import BadRecord, quoted

# Fields that say what kind of message it is, and the kinds that are plainly said to the user.
KIND_FIELDS = ("type", "kind", "parttype", "messagetype", "msgtype", "subtype", "visibility", "audience")
_SAID = "text message msg chat chatmessage textmessage comment reply answer final finalanswer normal default regular "
_SAID += (
    "standard plain markdown html public external all everyone email sms image file attachment quickreply"
)
_PLAIN = ReadOptions()


def without_ignored(value: Any, options: ReadOptions, notes: Counter[str]) -> Any:
    """A copy without the fields, and the parts of the types, that --ignore-field names."""
    names = options.ignored

    def is_kept(name: Any) -> bool:
        if isinstance(name, str) and fold(name) in names:
            notes[f"values of the field {quoted(name)} were left out"] += 1
            return False
        return True

    def copy(value: Any) -> Any:
        if isinstance(value, list):
            return [copy(item) for item in value if not isinstance(item, dict) or is_kept(item.get("type"))]
        return (
            {key: copy(item) for key, item in value.items() if is_kept(key)}
            if isinstance(value, dict)
            else value
        )

    return copy(value) if names else value


def check_rest(rest: Json, kept: Sequence[Message], options: ReadOptions) -> None:
    """Refuse to leave `rest` out of a record or a message if it holds a message that is not among those `kept`."""
    for name, value in rest.items():
        texts = set(_spoken_in(value, options)) if isinstance(value, dict | list) else None
        if texts and texts - {text_of(message).strip() for message in kept}:
            raise BadRecord(
                f"has messages in {quoted(name)}, which would be left out. If they are no part of the "
                f"conversation, give --ignore-field {quoted(name.rpartition('.')[2])}"
            )


def check_other_texts(rest: Json, kept: Sequence[Message], options: ReadOptions) -> None:
    """Refuse a message that has text in another field, since that may be its real text."""
    if options.content_field or any(
        message.get("tool_calls") or message["role"] == "tool" for message in kept
    ):
        return
    said = " ".join(" ".join(map(text_of, kept)).split())
    for name in options.fields("content", rest) if said else rest:
        value = rest[name]
        if (
            isinstance(value, str)
            and len(words := value.split()) > (0 if said else 2)
            and " ".join(words) not in said
        ):
            raise BadRecord(
                f"has text in {quoted(name)}, which would be left out. Name the field that holds what was said with "
                f"--content-field, or give --ignore-field {quoted(name)}"
            )


def check_roles_agree(item: Json, options: ReadOptions) -> None:
    # A person on the staff is no bot, and no customer either.
    fields = [key for key in options.fields("role", item) if fold(key) != "isbot"]
    sides = {options.role(role_name(item, key)): key for key in reversed(fields)} if fields[1:] else {}
    if "user" in sides and "assistant" in sides:
        raise BadRecord(
            f"is the user's by its {quoted(sides['user'])}, and the assistant's by its {quoted(sides['assistant'])}. "
            "Name the right one with --role-field"
        )


def kinds_of(item: Json) -> dict[str, str]:
    return {
        key: value
        for key, value in item.items()
        if isinstance(value, str) and value.strip() and fold(key) in KIND_FIELDS
    }


def check_was_said(item: Json, users_kinds: set[str], options: ReadOptions) -> None:
    """Refuse an assistant's message of a kind that the user may not have seen.

    A kind that the user's messages have too is the file's word for a plain message.
    """
    if any(fold(key) in ("toolcalls", "functioncall") and value for key, value in item.items()):
        return
    for key, kind in kinds_of(item).items():
        if not (options.role(kind) or fold(kind) in users_kinds or fold(kind) in _SAID.split()):
            raise BadRecord(
                f"has the {quoted(key)} {quoted(kind)}, so the user may not have seen it. "
                f"Give --role {fold(kind)[:60]}=assistant if they did, or else --role {fold(kind)[:60]}=skip"
            )


def check_one_conversation(items: Iterable[Any], options: ReadOptions) -> None:
    """Refuse a record whose messages name different conversations."""
    first: dict[str, str] = {}
    for item in items:
        for key in _PLAIN.fields("id", item) if isinstance(item, dict) and len(item) > 2 else ():
            is_vague = is_bare_id(key) or fold(key) in ("questionid", "taskid", "customid")
            if not is_vague and (name := id_text(item[key])) and first.setdefault(key, name) != name:
                raise BadRecord(
                    f"its messages differ in {quoted(key)}, so they may be of several conversations. Save them as a "
                    f"plain list to have them split, or give --ignore-field {quoted(key)} to read them as one"
                )


def _spoken_in(value: Any, options: ReadOptions) -> Iterator[str]:
    """The text of each thing in `value` that has a speaker."""
    if isinstance(value, dict):
        item = unwrapped(value, _PLAIN)
        for names in {id(each): each for each in (_PLAIN, options)}.values():
            fields = names.fields("role", item)
            roles = {options.role(role_name(item, key)) for key in fields}
            is_named = any(fold(key) not in ("type", "kind") and item[key] for key in fields)
            if roles & {"user", "assistant"} or (is_named and roles == {None}):
                texts = (text_of({"content": item[key]}).strip() for key in names.fields("content", item))
                yield from filter(None, texts)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _spoken_in(inner, options)
