"""Finds the conversations in a JSON value, and the list of messages in each."""

from collections import Counter
from typing import Any, NamedTuple

from turnlane.core.jsonio import Json
from turnlane.transcripts.exports import discord
from turnlane.transcripts.exports.records import rewriter_of
from turnlane.transcripts.fields import id_text, leave_out, lifted
from turnlane.transcripts.messages.pairs import pair_keys
from turnlane.transcripts.messages.speakers import is_message
from turnlane.transcripts.names import ReadOptions, fold, is_bare_id

# Objects that hold a conversation's messages one level down, as a batch's `body` does.
_ENVELOPES = {"body", "request", "params", "modelinput", "chat", "history", "values", "channelvalues"}
_ENVELOPES |= {"conversation", "data"}
_COLLECTIONS = ("conversations", "chats", "sessions", "threads", "data", "store")
_MAX_ENVELOPES = 3


class Filed(NamedTuple):
    """A record, and the key that it stands under, if any."""

    key: str
    record: Any


def is_conversation(record: Any, options: ReadOptions) -> bool:
    try:
        if not isinstance(record, dict):
            return isinstance(record, list) and bool(record) and is_message(record[0], options)
        is_known = isinstance(record.get("mapping"), dict) or rewriter_of(record, options)
        return bool(is_known or messages_field(opened(record, options), options))
    except RecursionError:
        # It is refused for its depth when it is read.
        return False


def is_whole_export(record: Json, options: ReadOptions) -> bool:
    """Whether the record is of a known format, and so is not to be searched for other records."""
    is_batch = "resourceSpans" in record or "resource_spans" in record
    return is_batch or discord.is_channel(record) or bool(rewriter_of(record, options))


def opened(record: Json, options: ReadOptions, depth: int = 0) -> Json:
    """A copy with the fields of its envelope at the top. Of two with one name, one is named by its path."""
    record = lifted(record, options, "messages", "id")
    if depth == _MAX_ENVELOPES:
        return record
    own = messages_field(record, options)
    for key, value in record.items():
        if not isinstance(value, dict) or fold(key) not in _ENVELOPES or (own and key != "history"):
            continue
        inner = opened(value, options, depth + 1)
        # Open WebUI has the whole tree in `history`, and beside it a list that may be stale.
        if (field := messages_field(inner, options)) and (not own or (inner[field] and "currentId" in inner)):
            del record[key]
            if own in record:
                record[f"{own} beside {key}"] = record.pop(own)
            for name, item in inner.items():
                record[
                    f"{key}.{name}" if name != field and record.get(name) not in (None, item) else name
                ] = item
            break
    return record


def messages_field(record: Json, options: ReadOptions) -> str | None:
    keys = [key for key in options.fields("messages", record) if _holds_messages(record, key, options)]
    return next((key for key in keys if record[key]), keys[0] if keys else None)


def _holds_messages(record: Json, key: str, options: ReadOptions) -> bool:
    value = record[key]
    if not options.messages_field and fold(key) in ("contents", "input"):
        # These also name a message's parts, a call's arguments and the texts to embed.
        if isinstance(value, str):
            return "model" in record and not options.fields("role", record)
        return (
            not options.fields("role", record) and isinstance(value, list) and is_conversation(value, options)
        )
    if isinstance(value, dict):
        return all(is_message(item, options) for item in value.values()) and (
            bool(value) or key == "messages"
        )
    return isinstance(value, list)


def members(record: Json, options: ReadOptions, notes: Counter[str]) -> list[Filed]:
    """The records in a file's outer object, unless that is itself one conversation or one message."""
    try:
        is_one = "format" in record or "mapping" in record or is_whole_export(record, options)
        return [] if is_one else _members(record, options, notes)
    except RecursionError:
        return []


def _members(record: Json, options: ReadOptions, notes: Counter[str]) -> list[Filed]:
    rest = opened(record, options)
    if field := messages_field(rest, options):
        items = rest.pop(field)
        if not isinstance(items, list) or not items:
            return []
        if not is_conversation(items[0], options) and not _is_log(items, rest, options):
            return []
        leave_out(rest, notes)
        return [Filed("", item) for item in items]
    if is_message(record, options):
        return []
    if found := _by_id(record, options):
        return found
    for key, value in record.items():
        if isinstance(value, dict) and key == "chat_store":
            found = _members(value, options, notes)
        elif isinstance(value, dict) and fold(key) in _COLLECTIONS:
            found = _by_id(value, options)
        elif key == "data" and not options.fields("id", record) and _starts_log(value, options):
            found = [Filed("", item) for item in value]
        if found:
            leave_out(record | {key: None}, notes)
            return found
    return []


def wrapped(record: Any, options: ReadOptions, notes: Counter[str]) -> list[Any]:
    """The records in a line or an item that lists several, as a page of an API's answers does."""
    if isinstance(record, list):
        return record if _lists_conversations(record, options) else []
    if not isinstance(record, dict) or "format" in record or is_whole_export(record, options):
        return []
    rest = opened(record, options)
    field = messages_field(rest, options)
    if not field and (is_message(record, options) or pair_keys(record, options)):
        return []
    for key in [field] if field else list(rest):
        if (
            fold(key) in _COLLECTIONS
            and isinstance(rest[key], dict)
            and (found := _by_id(rest[key], options))
        ):
            leave_out(rest | {key: None}, notes)
            return found
        # Under one conversation's id, other lists may be its steps.
        may_be_many = fold(key) in _COLLECTIONS or options.messages_field or not options.fields("id", rest)
        is_page = key == "data" and not options.fields("id", rest) and _starts_log(rest[key], options)
        if is_page or (may_be_many and _lists_conversations(rest[key], options)):
            items: list[Any] = rest.pop(key)
            leave_out(rest, notes)
            return items
    return []


def _lists_conversations(value: Any, options: ReadOptions) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return not is_message(first, options) and is_conversation(first, options)


def table_rows(record: Json, options: ReadOptions, notes: Counter[str]) -> list[Any]:
    """The rows of a table that pandas saved by column, by index or split."""
    columns = list(record.values())
    rows: list[Any] = []
    match record:
        case {"columns": list(names), "data": list(data)} if all(isinstance(name, str) for name in names):
            if all(isinstance(row, list) and len(row) == len(names) for row in data):
                leave_out(record | dict.fromkeys(("columns", "data", "index")), notes)
                return [dict(zip(names, row, strict=True)) for row in data]
    if not columns or is_conversation(record, options) or is_whole_export(record, options):
        return []
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        rows = [dict(zip(record, row, strict=True)) for row in zip(*columns, strict=True)]
        return rows if _starts_log(rows, options) else []
    if not all(isinstance(column, dict) for column in columns):
        return []
    if all(map(str.isdecimal, record)) and not is_conversation(columns[0], options):
        return [item for _, item in in_key_order(record, options, notes)]
    if all(column.keys() == columns[0].keys() for column in columns):
        rows = [{name: column[key] for name, column in record.items()} for key in columns[0]]
    is_row = rows and not any(isinstance(cell, dict) for cell in rows[0].values())
    is_numbered = (
        rows and all(map(str.isdecimal, columns[0])) and not _starts_log([*rows[0].values()], options)
    )
    return rows if is_numbered or (is_row and _starts_log(rows, options)) else []


def in_key_order(keyed: Json, options: ReadOptions, notes: Counter[str]) -> list[tuple[str, Any]]:
    """The items of an object of messages.

    If its keys are numbers they give the order, unless the messages have a field for that.
    """
    items = list(keyed.items())
    if options.order_field or any(
        not key.isdecimal() or options.fields("order", item) for key, item in items
    ):
        return items
    if (ranked := sorted(items, key=lambda item: float(item[0]))) != items:
        notes["lists of messages were sorted by their keys; --order-field none keeps the file's order"] += 1
    return ranked


def _starts_log(value: Any, options: ReadOptions) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return is_message(first, options) or bool(pair_keys(first, options))


def _by_id(record: Json, options: ReadOptions) -> list[Filed]:
    most = sum(is_conversation(value, options) for value in record.values()) * 2 > len(record)
    return [Filed(*member) for member in record.items()] if most else []


def _is_log(items: list[Any], rest: Json, options: ReadOptions) -> bool:
    """Whether a list of messages is a log of several conversations, because its messages name their own."""
    if options.fields("id", rest):
        return False
    ids = set()
    for item in items:
        fields = lifted(item, options, "id") if isinstance(item, dict) else {}
        keys = [key for key in options.fields("id", fields) if options.id_field or not is_bare_id(key)]
        ids.add(id_text(fields[keys[0]]) if keys else "")
    return len(ids - {""}) > (0 if options.id_field else 1)
