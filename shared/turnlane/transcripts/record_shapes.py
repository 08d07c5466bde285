"""One record of a JSON file, as a conversation."""

import hashlib
import json
from collections import Counter
from typing import Any

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_session_id
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, message_problem
from turnlane.transcripts.chatgpt import live_messages
from turnlane.transcripts.comparing import tool_calls
from turnlane.transcripts.conversation import FORMAT, Conversation
from turnlane.transcripts.message_shapes import MessageList
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord, quoted


def is_conversation(record: Any, options: ReadOptions) -> bool:
    if not isinstance(record, dict):
        return isinstance(record, list) and bool(record) and is_message(record[0], options)
    return isinstance(record.get("mapping"), dict) or _messages_field(record, options) is not None


def is_message(record: Any, options: ReadOptions) -> bool:
    if not isinstance(record, dict) or not options.fields("role", record):
        return False
    return "role" in record or bool(options.fields("content", record))


def to_conversation(record: Any, options: ReadOptions, notes: Counter[str]) -> Conversation:
    """The id is empty if the record has none."""
    if isinstance(record, list):
        return Conversation(id="", messages=_messages(record, options, notes))
    if not isinstance(record, dict):
        raise BadRecord("it is not an object or a list of messages")
    if str(record.get("format")).startswith("turnlane/"):
        return _own_format(record)
    rest = dict(record)
    if isinstance(record.get("mapping"), dict):
        items: list[Any] = live_messages(record, notes)
        rest = {name: record[name] for name in ("id", "conversation_id", "title") if name in record}
    elif key := _messages_field(record, options):
        items = rest.pop(key)
    else:
        keys = ", ".join(map(quoted, list(record)[:8])) or "none"
        raise BadRecord(f"it has no list of messages (its keys: {keys}). Name it with --messages-field")
    if all(isinstance(item, str) for item in items):
        items = [{"role": "user", "content": item} for item in items]
    if system := rest.pop("system", None):
        items = [{"role": "system", "content": system}, *items]
    return _with_details(_messages(items, options, notes), rest, options, notes)


def name_of(conversation: Conversation) -> str:
    """An id made from the content lets an import be repeated, and never joins two files' conversations."""
    if not conversation.id:
        said = [[item["role"], item.get("content"), tool_calls([item])] for item in conversation.messages]
        return "conv_" + hashlib.blake2b(json.dumps(said, sort_keys=True).encode(), digest_size=8).hexdigest()
    try:
        return check_session_id(conversation.id)
    except InvalidRequest as error:
        raise BadRecord(f"its id cannot be used. {error.message.rstrip('.')}") from None


def id_text(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _messages_field(record: Json, options: ReadOptions) -> str | None:
    keys = [key for key in options.fields("messages", record) if isinstance(record[key], list)]
    return next((key for key in keys if record[key]), keys[0] if keys else None)


def _messages(items: list[Any], options: ReadOptions, notes: Counter[str]) -> list[Message]:
    built = MessageList(options, notes)
    for number, item in enumerate(items, 1):
        try:
            built.add(item)
        except BadRecord as error:
            raise BadRecord(f"message {number} {error}") from None
    return built.messages


def _with_details(
    messages: list[Message], rest: Json, options: ReadOptions, notes: Counter[str]
) -> Conversation:
    id_key = next((key for key in options.fields("id", rest) if id_text(rest[key])), None)
    if options.id_field and id_key is None:
        raise BadRecord(f"it has no {quoted(options.id_field)} to use as its id")
    conversation = Conversation(id=id_text(rest.pop(id_key)) if id_key else "", messages=messages)
    conversation.tools = _tools(rest.pop("tools", None) or rest.pop("functions", None))
    for name in ("state", "metadata"):
        if isinstance(rest.get(name), dict):
            setattr(conversation, name, rest.pop(name))
    for name, value in rest.items():
        if not isinstance(value, dict | list):
            conversation.metadata.setdefault(name, value)
        elif value:
            notes[f"values of the field {quoted(name)} were left out"] += 1
    return conversation


def _own_format(record: Json) -> Conversation:
    if record["format"] != FORMAT:
        raise BadRecord(f"it is in the format {quoted(record['format'])}, which needs a newer Turnlane")
    kinds = {"id": str, "messages": list, "metadata": dict, "state": dict}
    kinds |= {"agent": str, "instructions": str, "scope": str}
    fields = {name: record[name] for name in kinds if record.get(name) is not None}
    for name, kind in kinds.items():
        if not isinstance(fields.get(name, None if name in ("id", "messages") else kind()), kind):
            raise BadRecord(f'its "{name}" is missing or of the wrong type')
    for number, message in enumerate(fields["messages"], 1):
        if problem := message_problem(message):
            raise BadRecord(f"message {number} {problem}")
    return Conversation(**fields, tools=_tools(record.get("tools")))


def _tools(value: Any) -> list[Json]:
    try:
        tools = (clean(json.loads(value)) if value and isinstance(value, str) else value) or []
    except (ValueError, RecursionError):
        tools = None
    if not isinstance(tools, list):
        raise BadRecord('its "tools" is not a list of tool definitions')
    return [_tool(tool) for tool in tools]


def _tool(tool: Any) -> Json:
    match tool:
        case {"function": {"name": str()} as function}:
            return {"type": "function", "function": function}
        case {"name": str()}:
            function = {key: tool[key] for key in ("name", "description", "parameters") if key in tool}
            if "input_schema" in tool:
                function["parameters"] = tool["input_schema"]
            return {"type": "function", "function": function}
    raise BadRecord('its "tools" has a definition with no name')
