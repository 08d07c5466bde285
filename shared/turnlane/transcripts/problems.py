"""What can be wrong with a conversation file."""

import json
from typing import NamedTuple

from turnlane.core.errors import InvalidRequest

REASONING = "blocks of a model's reasoning were left out"
PRIVATE_NOTES = "private notes, which the user never saw, were left out"
OWN_FIELDS = "records of a known format were read by its own fields and order, not by those given"


class BadRecord(Exception):
    """One record cannot be used. The rest of the file can."""


class UnreadableFile(InvalidRequest):
    """The file cannot be read any further, so skipping a record does not help."""

    code = "unreadable_file"


class Problem(NamedTuple):
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


def quoted(name: object) -> str:
    """A short piece of the file, with no control character to reach a terminal."""
    return json.dumps(printable(str(name)[:60]), ensure_ascii=False)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)
