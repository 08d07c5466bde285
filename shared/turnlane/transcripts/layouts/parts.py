"""Joins the lines of an exported session into the conversation that a replay needs."""

import json

from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES, Conversation
from turnlane.transcripts.problems import BadRecord


class Parts:
    def __init__(self) -> None:
        self._first: Conversation | None = None
        self._count = self._size = 0

    @property
    def is_open(self) -> bool:
        return self._first is not None

    def joined(self, part: Conversation) -> Conversation | None:
        """Add a line, and return the whole conversation if it was the last.

        Returns None before that, and for a hidden session with no messages, which only an import has any use for.
        """
        stored, part.stored = part.stored, {}
        first, self._first = self._first, None
        if stored.get("part", 0) != (self._count if first else 0) or (first and first.id != part.id):
            raise BadRecord("a line of its session is missing, or of the session before it")
        if not first:
            first, self._count, self._size = part, 0, 0
        elif self._size <= MAX_CONVERSATION_BYTES:
            # Once it is past the limit it will be refused, and need not grow.
            first.messages += part.messages
        if stored.get("more"):
            self._first, self._count = first, self._count + 1
            self._size += len(json.dumps(part.messages))
            return None
        return None if stored.get("hidden") and not first.messages else first
