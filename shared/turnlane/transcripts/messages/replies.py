"""A reply that is logged beside its request, and not as a message of its own."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from turnlane.core.jsonio import Json, clean
from turnlane.transcripts.fields import key_of, leave_out, lifted
from turnlane.transcripts.messages.speakers import is_part, role_of, unwrapped
from turnlane.transcripts.names import ReadOptions

# Not `answer`: beside messages, that is as often a data set's right answer.
REPLY = "response completion reply output botresponse botreply assistantresponse responsebody choices"
# Where providers put the reply in a response.
_PATHS = ("0.message", "choices.0.message", "candidates.0.content", "output.message", "output", "message")
_PLAIN = ReadOptions()


def take_reply(rest: Json, notes: Counter[str]) -> list[Json]:
    """Takes the reply out of a record, as messages with the usual names. Nothing is taken if it has none."""
    if (key := key_of(rest, REPLY)) is None:
        return []
    value = _response(rest[key])
    if isinstance(value, str):
        value = {"role": "assistant", "content": value}
    for path in (key, *(f"{key}.{body}{path}" for body in ("", "body.") for path in _PATHS)):
        found = lifted({key: value}, ReadOptions(content_field=path), "content")
        if reply := _as_messages(found.pop(path, None)):
            del rest[key]
            leave_out({f"{name} (apart from the reply)": left for name, left in found.items()}, notes)
            notes["replies were read from a field beside their request"] += 1
            return reply
    return []


def _response(value: Any) -> Any:
    """Parse a logged reply if it is a provider's whole response.

    A provider's whole response may be logged as JSON text. Any other JSON is what the model said.
    """
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            match parsed := clean(json.loads(value)):
                case {"choices": [{"message": _}, *_]} | {"candidates": [{"content": _}, *_]}:
                    return parsed
                case {"role": "assistant", "content": _}:
                    return parsed
    return value


def _as_messages(value: Any) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, dict) for item in items):
        return []
    items = [unwrapped(item, _PLAIN) for item in items]
    is_reply = all(is_part(item, _PLAIN) or role_of(item, _PLAIN) in ("assistant", "tool") for item in items)
    return items if is_reply else []
