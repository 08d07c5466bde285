"""Finds a message inside its wrapper, and says who wrote it."""

from itertools import islice
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.fields import key_of, lifted, listed, paths
from turnlane.transcripts.messages.content_blocks import kind_of
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord, quoted

_WRAPPERS = ("data", "kwargs", "message")
# Fields that say who wrote a message by being true or false: the role for each.
_FLAGS = {
    "iscreatedbyuser": ("user", "assistant"),
    "isuser": ("user", "assistant"),
    "isbot": ("assistant", "user"),
}


def unwrapped(item: Json, options: ReadOptions) -> Json:
    """A copy with the message's own fields at the top. Doing it twice changes nothing."""
    item = lifted(item, options, "role", "content", "order")
    match item:
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict()}:
            del item["lc"], item["id"]
            item["type"] = class_name.removesuffix("Chunk").removesuffix("Message")
        case {"parts": list()} if len(item) == 1:
            # Gemini lets a request of one message leave out its role.
            item["role"] = "user"
    for key in _WRAPPERS:
        inner = item.get(key)
        if isinstance(inner, dict) and ("role" in inner or options.fields("content", inner)):
            if set(options.fields("content", item)) - {key} and not options.content_field:
                continue
            del item[key]
            for name, value in inner.items():
                taken = item.get(name) not in (None, value) and name != "type"
                item[f"{key}.{name}" if taken else name] = value
    return item


def is_message(record: Any, options: ReadOptions) -> bool:
    if not isinstance(record, dict):
        return False
    item = unwrapped(record, options)
    if (key := role_field(item, options)) is None:
        return False
    known = options.role(role_name(item, key))
    return bool("role" in item or known or options.fields("content", item) or is_part(item, options))


def is_part(item: Json, options: ReadOptions) -> bool:
    """Whether the item is a part of a reply that stands alone.

    OpenAI's Responses API lists calls, results and reasoning beside the messages.
    """
    if options.fields("role", item) != ["type"] or (kind := kind_of(item)[1]) is None:
        return False
    return kind == "reasoning" or (kind in ("call", "result") and not options.fields("content", item))


def role_field(item: Json, options: ReadOptions) -> str | None:
    """The field that says who wrote a message.

    Where both `sender` (a name) and `type` (a role) are given, it is the one that holds a role.
    """
    fields = options.fields("role", item)
    known = (name for name in fields if options.role(role_name(item, name)))
    return next(known, fields[0] if fields else None)


def role_of(item: Json, options: ReadOptions) -> str | None:
    return options.role(role_name(item, role_field(item, options)))


def role_name(item: Json, key: str | None) -> str:
    value = None if key is None else item[key]
    if isinstance(value, dict):
        value = value.get(key_of(value, "role type name value label") or "")
    text = "" if value is None else str(value)
    if (roles := _FLAGS.get(fold(key or ""))) and fold(text) in ("true", "1", "false", "0"):
        return roles[fold(text) in ("false", "0")]
    return text


def take_role(item: Json, options: ReadOptions) -> str:
    if (key := role_field(item, options)) is None:
        raise BadRecord(f"has no role (its fields: {listed(item)}). Name the one with --role-field")
    if not (name := role_name(item, key)).strip():
        raise BadRecord(
            f"has an empty role. If it is in another of {listed(item)}, name it with --role-field"
        )
    if (role := options.role(name)) is None:
        advice = "Say which it is, as in --role NAME=user"
        for path, value in islice(paths(item), 100):
            if isinstance(value, str) and options.role(value) and not options.fields("content", [path]):
                advice += f", or name {quoted(path)} with --role-field"
                break
        raise BadRecord(f"has the unknown role {quoted(name)}. {advice}")
    if not isinstance(item[key], dict) or len(item[key]) == 1:
        del item[key]
    if role == "assistant" and not options.role_field and not key_of(item, "toolcalls functioncall"):
        # A log may give calls and results the assistant's role, and mark them in another column.
        mark = fold(role_name(item, key_of(item, "type messagetype")))
        if mark in ("toolresult", "toolresponse", "functionresponse"):
            return "tool"
        if mark in ("toolcall", "functioncall") and _is_json(item, options):
            return "call"
    return role


def _is_json(item: Json, options: ReadOptions) -> bool:
    return any(
        str(item[key]).startswith("{") and '"name"' in str(item[key])
        for key in options.fields("content", item)
    )
