"""What a browser token sees. Each view names what it keeps, so a field added later stays hidden."""

from collections.abc import Iterable

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of

VISIBLE_ROLES = ("user", "assistant")

_TURN_FIELDS = (
    *("id", "object", "session_id", "seq", "status", "output_text", "merged_into", "skipped"),
    *("root_id", "replaces", "replaced_by", "question"),
    *("created_at", "started_at", "finished_at"),
)
_APPROVAL_FIELDS = (
    *("id", "object", "session_id", "turn_id", "tool", "arguments", "tool_call_id", "by", "prompt", "status"),
    *("decision_turn_id", "call_status", "decided_at", "expires_at", "created_at"),
)
# A browser gets this in place of every error, because a provider's or an agent's own words can quote instructions,
# addresses and keys.
_FAILURE = EngineError("No reply could be made. Try again.", code="turn_failed").to_dict()


def is_visible(message: Message, show_tools: bool) -> bool:
    if show_tools and (message.get("role") == "tool" or message.get("tool_calls")):
        return True
    return message.get("role") in VISIBLE_ROLES and bool(text_of(message))


def visible_row(row: Json, show_tools: bool) -> Json:
    kept = {name: row[name] for name in ("id", "turn_id", "created_at")}
    return kept | {"message": _message(row["message"], show_tools)}


def visible_turn(turn: Json, show_tools: bool) -> Json:
    # A person's reply is hidden until its turn has completed, since it can be withdrawn until then.
    given = [each for each in turn["input"] if turn["status"] == "completed" or each["role"] != "assistant"]
    return {name: turn[name] for name in _TURN_FIELDS} | {
        "input": _messages(given, show_tools),
        "output": None if turn["output"] is None else _messages(turn["output"], show_tools),
        "error": turn["error"] and _FAILURE,
        "trigger": turn["trigger"],
        "approvals": [shown for each in turn["approvals"] if (shown := visible_approval(each))],
        # The comment may be one that staff wrote.
        "feedback": turn["feedback"] and {"rating": turn["feedback"]["rating"], "comment": None},
    }


def visible_approval(approval: Json) -> Json | None:
    """What a browser sees of an approval, or None if it is for staff.

    The reason is left out, since staff may have written it.
    """
    return {name: approval[name] for name in _APPROVAL_FIELDS} if approval["by"] == "user" else None


def _messages(messages: Iterable[Message], show_tools: bool) -> list[Message]:
    return [_message(message, show_tools) for message in messages if is_visible(message, show_tools)]


def _message(message: Message, show_tools: bool) -> Message:
    shown = {"role": message["role"], "content": text_of(message)}
    if message["role"] == "tool":
        shown["tool_call_id"] = message["tool_call_id"]
    elif show_tools and message.get("tool_calls"):
        shown["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {name: call["function"][name] for name in ("name", "arguments")},
            }
            for call in message["tool_calls"]
        ]
    return shown
