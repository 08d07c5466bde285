"""A front end that keeps every version of a chat can go back to one that an edit has replaced here."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.messages import Message, text_of
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import turns


class Fork(NamedTuple):
    # The first turn of the history that the client's branch lacks, and the index of the message in its place.
    turn_id: str
    place: int


def find_fork(db: sa.Connection, session: SessionRow, earlier: Sequence[Message]) -> Fork | None:
    """Find where the client's conversation leaves the history for a version that was replaced, if it does.

    Front ends rewrite replies, so a difference counts only if it is the text of a turn that was replaced.
    """
    own = turns.c.session_pk == session.pk
    if not earlier or not db.scalar(sa.select(sa.exists().where(own, turns.c.replaced_by.is_not(None)))):
        return None
    read = sa.select(*turns.c["id", "input", "output_text", "replaced_by", "options"]).where(own)
    rows = [
        row for row in db.execute(read.order_by(turns.c.seq)) if row.input and row.input[-1]["role"] == "user"
    ]
    by_id = {row.id: row for row in rows}
    asked = [at for at, message in enumerate(earlier) if message["role"] == "user"]
    exchanges = [earlier[first:end] for first, end in zip(asked, [*asked[1:], len(earlier)], strict=False)]
    kept = [pair for row in rows if not row.replaced_by for pair in _exchanges_of(row)]
    for at, exchange in zip(asked, exchanges, strict=True):
        if any(_is_in(exchange, *pair) for pair in kept):
            continue
        for row in rows:
            if row.replaced_by and any(_is_in(exchange, *pair) for pair in _exchanges_of(row)):
                while row.replaced_by in by_id:
                    row = by_id[row.replaced_by]
                if row.replaced_by:
                    return None
                # What that turn brought before its own input goes with it, so it must be given again.
                brought = sum(each["role"] == "user" for each in (row.options or {}).get("preamble", ()))
                return Fork(row.id, _start_of(earlier, asked, at, row) if brought else at)
    return None


def _start_of(earlier: Sequence[Message], asked: list[int], at: int, row: sa.Row[tuple[object, ...]]) -> int:
    first = next(each for each in row.options["preamble"] if each["role"] == "user")
    return max(
        (place for place in asked if place <= at and text_of(earlier[place]) == text_of(first)), default=at
    )


def _exchanges_of(row: sa.Row[tuple[object, ...]]) -> list[tuple[str, str]]:
    """Each of the user's messages that the turn brought, and the last reply to it."""
    pairs: list[tuple[str, str]] = []
    for message in (*(row.options or {}).get("preamble", ()), *row.input):
        if message["role"] == "user":
            pairs.append((text_of(message), ""))
        elif pairs and message["role"] == "assistant":
            pairs[-1] = (pairs[-1][0], text_of(message))
    return [*pairs[:-1], (pairs[-1][0], row.output_text or "")]


def _is_in(exchange: Sequence[Message], said: str, reply: str) -> bool:
    return text_of(exchange[0]) == said and reply.strip() in "\n\n".join(map(text_of, exchange[1:]))
