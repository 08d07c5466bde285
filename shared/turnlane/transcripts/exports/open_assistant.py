"""Open Assistant's message trees, in which each message holds its alternative replies."""

from collections import Counter
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord


def rewritten(record: Json, options: ReadOptions, notes: Counter[str]) -> Json:
    """Rewrite a tree as one conversation, which follows the reply that people ranked best, or else the first."""
    messages: list[Json] = []
    choices: Any = [record["prompt"]]
    while choices:
        if not isinstance(choices, list) or not all(isinstance(each, dict) for each in choices):
            raise BadRecord('it has "replies" that are not a list of messages')
        best = min(choices, key=_rank)
        if others := sum(_size(each) for each in choices if each is not best):
            notes["messages on other branches were left out"] += others
        messages.append({"role": best.get("role"), "content": best.get("text")})
        choices = best.get("replies")
    rest = {name: value for name, value in record.items() if name not in ("prompt", "message_tree_id")}
    return rest | {"id": record["message_tree_id"], "messages": messages}


def _rank(message: Json) -> tuple[bool, float]:
    rank = message.get("rank")
    return bool(message.get("deleted")), rank if isinstance(rank, int | float) else float("inf")


def _size(message: Any) -> int:
    replies = message.get("replies") if isinstance(message, dict) else None
    return 1 + sum(map(_size, replies if isinstance(replies, list) else ()))
