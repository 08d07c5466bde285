"""Places in a history that a record names, and how they are found again."""

from collections.abc import Sequence

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.rewrites import digest
from turnlane.core.triggers import is_event
from turnlane.engines.prompt.sequence import INSTRUCTION_ROLES


def is_instruction(message: Message) -> bool:
    return message["role"] in INSTRUCTION_ROLES and not is_event(message)


def is_from_user(message: Message) -> bool:
    return message["role"] == "user" or is_event(message)


def end_of(history: Sequence[Message], name: str) -> Json:
    """Make a mark by which `find_end` can find this end of the history again. Its length is stored under `name`."""
    return {name: len(history), "last": digest(history[-1:]), "replies": _replies(history)}


def find_end(history: Sequence[Message], mark: Json, name: str) -> int | None:
    """Where the history ended when `end_of` made the mark, or None if this is another history.

    It may have moved, because an export also has the user's messages of turns that failed.
    """
    if not (first := mark.get(name, 0)):
        return 0
    replies = _replies(history[: first - 1])
    for end in range(first, len(history) + 1):
        replies += _replies(last := history[end - 1 : end])
        if replies == mark["replies"] and digest(last) == mark["last"]:
            return end
    return None


def _replies(history: Sequence[Message]) -> int:
    return sum(each["role"] != "user" for each in history)
