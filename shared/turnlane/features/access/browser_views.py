"""What a browser token sees. Each view names what it keeps, so a field added later stays hidden."""

from collections.abc import Iterable

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of

VISIBLE_ROLES = ("user", "assistant")

_TURN_FIELDS = (
    *("id", "object", "session_id", "seq", "status", "output_text", "merged_into", "skipped"),
    *("created_at", "started_at", "finished_at"),
)
# A provider's or an agent's own words can quote instructions, addresses and keys.
_FAILURE = EngineError("No reply could be made. Try again.", code="turn_failed").to_dict()


def is_visible(message: Message) -> bool:
    return message.get("role") in VISIBLE_ROLES and bool(text_of(message))


def visible_row(row: Json) -> Json:
    return {name: row[name] for name in ("id", "turn_id", "created_at")} | {"message": _text(row["message"])}


def visible_turn(turn: Json) -> Json:
    return {name: turn[name] for name in _TURN_FIELDS} | {
        "input": _texts(turn["input"]),
        "output": None if turn["output"] is None else _texts(turn["output"]),
        "error": turn["error"] and _FAILURE,
    }


def _texts(messages: Iterable[Message]) -> list[Message]:
    return [_text(message) for message in messages if is_visible(message)]


def _text(message: Message) -> Message:
    return {"role": message["role"], "content": text_of(message)}
