"""Concessions: what can be left out of a refused prompt, or rewritten, so that a server accepts it."""

import hashlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from turnlane.core.jsonio import Json, dumps

# The forms: other ways of writing the same conversation. With PLAIN, a framework's own messages are put into the form
# in which a transcript is sent.
PLAIN = "plain"
UNCLAIMED_FIELDS = "unclaimed_fields"
FOREIGN_CALLS_AS_TEXT = "foreign_calls_as_text"
SYSTEM_AS_USER = "system_as_user"
CALLS_AS_TEXT = "calls_as_text"
NO_EARLIER_FIELDS = "no_earlier_fields"
NO_FIELDS = "no_fields"

LEFT_OUT = "[This text is left out, because the model server refused it.]"


class Concession(NamedTuple):
    """One thing that is given up in a prompt. What its fields mean depends on its kind:

    form: `key` is one of the names above.
    attachment: the part whose digest is `key` is left out.
    text: only `number` characters are sent of the earlier text whose digest is `key`, and length `end`.
    result: the same for a tool result of this turn. A tool that is called again thus gets a new chance.
    noted: the value or key whose digest is `key`, and length `end`, is left out of the notes.
    exchange: history[number:end] is left out.
    start: the window starts no earlier than history[number].
    """

    kind: Literal["form", "attachment", "text", "result", "noted", "exchange", "start"]
    key: str = ""
    number: int = 0
    end: int = 0


Concessions = frozenset[Concession]


def digest(value: str | Json) -> str:
    """Identify a text or an attachment by its content.

    A position would not do, since it changes when a turn is stored or a reducer runs.
    """
    text = value if isinstance(value, str) else dumps(value.get(value["type"], value["type"]))
    # PostgreSQL reorders an object's keys, so the order of the pieces must not count.
    pieces = [text] if isinstance(value, str) else sorted(text.strip("{}").split(","))
    return hashlib.blake2b("".join(pieces).encode(errors="replace"), digest_size=8).hexdigest()


def keys_of(concessions: Iterable[Concession], kind: str) -> set[str]:
    return {each.key for each in concessions if each.kind == kind}


def text_limits(concessions: Iterable[Concession], kind: str) -> dict[str, int]:
    """The lowest length limit for each text, by its digest."""
    return {each.key: each.number for each in sorted(concessions, reverse=True) if each.kind == kind}


def first_index(concessions: Iterable[Concession]) -> int:
    return max((each.number for each in concessions if each.kind == "start"), default=0)


def left_out(concessions: Iterable[Concession]) -> set[int]:
    """Return the indexes of the history's messages that these concessions leave out."""
    return {i for each in concessions if each.kind == "exchange" for i in range(each.number, each.end)}


def shortened(text: str, limits: dict[str, int]) -> str:
    """The text cut to its limit. If it has none, or is short enough, the same object is returned."""
    keep = limits.get(digest(text)) if limits else None
    if keep is None or keep >= len(text):
        return text
    if keep == 0:
        return LEFT_OUT
    return f"{text[:keep]}\n[Cut here: all {len(text):,} characters were too many for the model.]"
