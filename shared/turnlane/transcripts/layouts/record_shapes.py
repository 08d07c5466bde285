"""One record of a JSON file, as a conversation."""

import hashlib
import json
from collections import Counter
from itertools import islice
from typing import Any

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_session_id
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, message_problem
from turnlane.transcripts.comparing.results import tool_calls
from turnlane.transcripts.conversation import FORMAT, WHOLE_FORMAT, Conversation
from turnlane.transcripts.exports.records import rewriter_of
from turnlane.transcripts.fields import id_text, key_of, leave_out, listed, paths, take, take_text
from turnlane.transcripts.layouts.branches import CURRENT, live_branch
from turnlane.transcripts.layouts.chatgpt import live_messages
from turnlane.transcripts.layouts.finding import in_key_order, is_conversation, messages_field, opened
from turnlane.transcripts.layouts.row_order import ordered
from turnlane.transcripts.messages.doubts import check_one_conversation, check_rest
from turnlane.transcripts.messages.message_list import MessageList
from turnlane.transcripts.messages.pairs import named_pairs, take_pair
from turnlane.transcripts.messages.replies import REPLY, take_reply
from turnlane.transcripts.messages.speakers import is_message, unwrapped
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import OWN_FIELDS, BadRecord, quoted

# Lists in which bare texts are all the user's.
_USER_TEXTS = ("turns", "messages", "questions", "prompts")
_SEVERAL = "it holds several lists of messages. Save each conversation as one list, on a line of its own"


def to_conversation(record: Any, options: ReadOptions, notes: Counter[str], key: str = "") -> Conversation:
    """Read a record as a conversation.

    `key` is what the record is filed under. The id is empty if there is neither that nor one of its own.
    """
    if isinstance(record, list):
        return Conversation(id=key, messages=_messages(named_pairs(record, "", options), {}, options, notes))
    if not isinstance(record, dict):
        raise BadRecord("it is not an object or a list of messages")
    if str(record.get("format")).startswith("turnlane/"):
        return _own_format(record)
    rewrite = rewriter_of(record, options)
    if options.names_message_fields and (rewrite or isinstance(record.get("mapping"), dict)):
        notes[OWN_FIELDS] += 1
    if rewrite:
        record = rewrite(record, options, notes)
        options = ReadOptions(id_field=options.id_field, roles={"skip": "skip", **options.roles})
    rest = opened(record, options)
    if isinstance(record.get("mapping"), dict):
        messages = _messages(live_messages(record, notes), {}, ReadOptions(roles=options.roles), notes)
        kept = ("id", "conversation_id", "title", *options.fields("id", rest))
        leave_out(
            {name: rest[name] for name in rest if name not in (*kept, "mapping", "current_node")}, notes
        )
        rest = {name: rest[name] for name in kept if name in rest}
    elif field := messages_field(rest, options):
        messages = _messages(_take_items(rest, field, options, notes), rest, options, notes)
    elif pair := take_pair(rest, options):
        notes["pairs with no conversation id (--id-field) were each read as a conversation"] += 1
        messages = _messages(pair, rest, ReadOptions(roles=options.roles), notes)
    elif (ask := key_of(rest, "prompt question query")) and take_reply(dict(rest), Counter()):
        asked = [{"role": "user", "content": rest.pop(ask)}]
        messages = _messages(asked, rest, ReadOptions(roles=options.roles), notes)
    elif key_of(rest, "customid") and key_of(rest, "response result error"):
        raise BadRecord("it is a batch's output, which has no user messages. Use the batch's input file")
    else:
        raise BadRecord(_no_messages(record, options))
    return _with_details(messages, rest, key, options, notes)


def _no_messages(record: Json, options: ReadOptions) -> str:
    """Say why no messages were found. It advises a flag only if the record has something for that flag to name."""
    held = [value for value in record.values() if is_conversation(value, options)]
    if len(held) > 1 and isinstance(held[0], dict):
        return _SEVERAL
    if len(held) > 1:
        lists = listed(record, lists=True)
        return f"{_SEVERAL}. Or, if every record has one of {lists}, name it with --messages-field"
    values = [value for _, value in islice(paths(record), 500)]
    if any(isinstance(value, list) and value and isinstance(value[0], dict | list | str) for value in values):
        lists = listed(record, lists=True)
        return f"it has no list of messages (its lists: {lists}). Name it with --messages-field"
    cause = f"it has no list of messages (its fields: {listed(record)})"
    if len(values) < 2 or not any(isinstance(value, str) for value in values):
        return f"{cause}, and no role with a text"
    return f"{cause}. If it is one message, name its fields with --role-field and --content-field"


def name_of(conversation: Conversation) -> str:
    """The conversation's id, or one made from its content if it has none.

    An id made from the content lets an import be repeated, and never joins two files' conversations.
    """
    if not conversation.id:
        said = [[item["role"], item.get("content"), tool_calls([item])] for item in conversation.messages]
        return "conv_" + hashlib.blake2b(json.dumps(said, sort_keys=True).encode(), digest_size=8).hexdigest()
    try:
        return check_session_id(conversation.id)
    except InvalidRequest as error:
        raise BadRecord(f"its id cannot be used. {error.message.rstrip('.')}") from None


def _take_items(rest: Json, field: str, options: ReadOptions, notes: Counter[str]) -> Any:
    if isinstance(rest[field], str) and (pair := take_pair(rest, options)):
        return pair
    items = rest.pop(field)
    if isinstance(items, list):
        items = named_pairs(items, field, options)
    if not isinstance(items, list) or options.keeps_chat_messages:
        return items
    check_one_conversation(items, options)
    if len(items) > 1 and all(isinstance(item, str) for item in items) and fold(field) not in _USER_TEXTS:
        if not (second := options.roles.get("second")):
            raise BadRecord(
                "its texts do not say who wrote them. Give --role second=assistant if every second one is "
                "a reply, or else --role second=user"
            )
        return [{"role": second if n % 2 else "user", "content": text} for n, text in enumerate(items)]
    # Beside a history stands the exchange that came after it.
    return items + take_pair(rest, options) if fold(field).endswith("history") else items


def _messages(value: Any, rest: Json, options: ReadOptions, notes: Counter[str]) -> list[Message]:
    items = value
    if isinstance(value, dict):
        keyed = value.items() if options.keeps_chat_messages else in_key_order(value, options, notes)
        items = [{"id": key, **item} for key, item in keyed]
    if isinstance(items, str) or all(isinstance(item, str) for item in items):
        items = [{"role": "user", "content": item} for item in ([items] if isinstance(items, str) else items)]
    items = [unwrapped(item, options) if isinstance(item, dict) else item for item in items]
    numbers = {id(item): number for number, item in enumerate(items, 1)}
    items = ordered(items, options, notes)
    if not options.keeps_chat_messages and (
        branch := live_branch(items, take_text(rest, CURRENT), options, notes)
    ):
        items = [items[place] for place in branch]
    built = MessageList(items, options, notes)
    for item in items:
        try:
            built.add(item)
        except BadRecord as error:
            if is_conversation(item, options) and not is_message(item, options):
                raise BadRecord(_SEVERAL) from None
            raise BadRecord(f"message {numbers[id(item)]} {error}") from None
    if not options.keeps_chat_messages:
        try:
            built.add_reply(rest)
        except BadRecord as error:
            raise BadRecord(f"the reply beside its messages {str(error).partition('. ')[0]}") from None
        if (key := key_of(rest, f"{REPLY} answer")) and isinstance(rest[key], str):
            notes[f"texts in the field {quoted(key)} became metadata, and not replies"] += 1
    return _system(rest, options, notes) + built.finished()


def _system(rest: Json, options: ReadOptions, notes: Counter[str]) -> list[Message]:
    """Instructions that stand beside the messages. The Responses API has them beside a `model`."""
    content = take(rest, "system systeminstruction" + (" instructions" if "model" in rest else ""))
    built = MessageList([], ReadOptions(keeps_chat_messages=options.keeps_chat_messages), notes)
    try:
        if content:
            built.add({"role": "system", "content": content})
    except BadRecord:
        raise BadRecord("its system instructions are not text") from None
    return built.messages


def _with_details(
    messages: list[Message], rest: Json, key: str, options: ReadOptions, notes: Counter[str]
) -> Conversation:
    id_key = next((name for name in options.fields("id", rest) if id_text(rest[name])), None)
    if options.given("id") and id_key is None:
        raise BadRecord(f"it has no {quoted(options.id_field)} to use as its id (its fields: {listed(rest)})")
    conversation = Conversation(id=id_text(rest.pop(id_key)) if id_key else key, messages=messages)
    match rest:
        case {"toolConfig": {"tools": tools}}:
            rest["toolConfig"] = rest["toolConfig"] | {"tools": None} if len(rest["toolConfig"]) > 1 else None
        case _:
            tools = take(rest, "tools functions")
    conversation.tools = _tools(tools, notes)
    for name in ("state", "metadata"):
        if isinstance(rest.get(name), dict):
            setattr(conversation, name, rest.pop(name))
    try:
        # Open WebUI's list beside its tree may be stale.
        check_rest({name: value for name, value in rest.items() if " beside " not in name}, messages, options)
    except BadRecord as error:
        raise BadRecord(f"it {error}. If they are all of it, name them with --messages-field") from None
    for name, value in rest.items():
        if not isinstance(value, dict | list):
            conversation.metadata.setdefault(name, value)
        else:
            leave_out({name: value}, notes)
    return conversation


def _own_format(record: Json) -> Conversation:
    if record["format"] not in (FORMAT, WHOLE_FORMAT):
        raise BadRecord(f"it is in the format {quoted(record['format'])}, which needs a newer Turnlane")
    kinds = {"id": str, "messages": list, "metadata": dict, "state": dict}
    kinds |= {
        "agent": str,
        "instructions": str,
        "scope": str,
        "memory": dict,
        "records": dict,
        "stored": dict,
    }
    fields = {name: record[name] for name in kinds if record.get(name) is not None}
    for name, kind in kinds.items():
        if not isinstance(fields.get(name, None if name in ("id", "messages") else kind()), kind):
            raise BadRecord(f'its "{name}" is missing or of the wrong type')
    for number, message in enumerate(fields["messages"], 1):
        if problem := message_problem(message):
            raise BadRecord(f"message {number} {problem}")
    return Conversation(**fields, tools=_tools(record.get("tools"), Counter()))


def _tools(value: Any, notes: Counter[str]) -> list[Json]:
    try:
        tools = (clean(json.loads(value)) if value and isinstance(value, str) else value) or []
    except (ValueError, RecursionError):
        tools = None
    if not isinstance(tools, list):
        raise BadRecord('its "tools" is not a list of tool definitions')
    return [
        {"type": "function", "function": function} for tool in tools for function in _functions(tool, notes)
    ]


def _functions(tool: Any, notes: Counter[str]) -> list[Json]:
    match tool:
        case {"function": {"name": str()} as function}:
            return [function]
        case {"functionDeclarations": list(inner)} | {"function_declarations": list(inner)}:
            return [function for each in inner for function in _functions(each, notes)]
        case {"toolSpec": inner}:
            return _functions(inner, notes)
        case {"name": str()}:
            function = {key: tool[key] for key in ("name", "description", "parameters") if key in tool}
            if schema := take(dict(tool), "inputschema parametersjsonschema"):
                function["parameters"] = schema.get("json", schema) if isinstance(schema, dict) else schema
            return [function]
        case dict() if tool and "function" not in (tool.get("type"), *tool):
            notes["definitions of a provider's built-in tools were left out"] += 1
            return []
    raise BadRecord('its "tools" has a definition with no name')
