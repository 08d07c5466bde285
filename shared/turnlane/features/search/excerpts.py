"""The messages that a search found, cut down to the matching words and what is around them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from turnlane.core.ids import message_id
from turnlane.core.jsonio import Json
from turnlane.core.sent import iso
from turnlane.db.functions import sql_function
from turnlane.features.search.matching import Match
from turnlane.features.search.tables import input_words, message_words
from turnlane.features.search.words import MAX_CHARACTERS, Phrase, words_of
from turnlane.queue.tables import messages, sessions, turns

_FOR_EACH_SESSION = 3
_BEFORE, _AFTER = 50, 110


def find_excerpts(
    db: sa.Connection, match: Match, phrases: Sequence[Phrase], pks: Sequence[int]
) -> dict[int, list[Json]]:
    """For each session, its latest matching messages, the newest first."""
    found: dict[int, list[Json]] = {pk: [] for pk in pks}
    queries = (_messages(match), _inputs(match))
    rows = [row for query in queries for row in db.execute(query.where(sessions.c.pk.in_(pks)))]
    for row in sorted(rows, key=lambda row: (row.created_at, row.position), reverse=True):
        if len(found[row.pk]) < _FOR_EACH_SESSION:
            parts = cut_out(row.said, phrases)
            own_id = row.id if isinstance(row.id, str) else message_id(row.turn_id, row.id)
            about = {"message_id": own_id, "turn_id": row.turn_id, "role": row.role}
            shown = {"text": "".join(part["text"] for part in parts), "parts": parts}
            found[row.pk].append({**about, "created_at": iso(row.created_at), **shown})
    return found


def _messages(match: Match) -> sa.Select[Any]:
    said = sql_function.said_text(messages.c.message, MAX_CHARACTERS).label("said")
    role = messages.c.message["role"].astext.label("role")
    return _latest(match, message_words, messages.c.position).add_columns(
        messages.c.id, messages.c.turn_id, messages.c.created_at, role, said
    )


def _inputs(match: Match) -> sa.Select[Any]:
    """The same for inputs that are in no history. In place of an id, each has the index that it is made of."""
    said = sql_function.input_text(sa.literal_column("turns"), MAX_CHARACTERS).label("said")
    index = sql_function.first_input_index(sa.literal_column("turns")).label("id")
    return _latest(match, input_words, turns.c.seq).add_columns(
        index, turns.c.id.label("turn_id"), turns.c.created_at, sa.literal("user").label("role"), said
    )


def _latest(match: Match, words: sa.Table, place: sa.Column[Any]) -> sa.Select[Any]:
    """Each session's last matches in `words`, joined to the rows that `place` numbers."""
    latest = match.rows_of(words, sessions.c.pk, words.c.position.desc()).limit(_FOR_EACH_SESSION).lateral()
    is_found = (place.table.c.session_pk == latest.c.session_pk) & (place == latest.c.position)
    joined = sessions.join(latest, sa.true()).join(place.table, is_found)
    return sa.select(sessions.c.pk).add_columns(latest.c.position).select_from(joined)


def cut_out(text: str, phrases: Sequence[Phrase]) -> list[Json]:
    """The text around the first match of each phrase, in parts that are matched or are not."""
    words = words_of(text)
    spans = [list(phrase.spans_in(words)) for phrase in phrases]
    shown = {at for own in spans for start, end in own[:1] for at in range(start - _BEFORE, end + _AFTER)}
    matched = {at for own in spans for start, end in own if start in shown for at in range(start, end)}
    parts: list[Json] = []

    def add(piece: str, is_matched: bool) -> None:
        if parts and parts[-1]["matched"] == is_matched:
            parts[-1]["text"] += piece
        else:
            parts.append({"text": piece, "matched": is_matched})

    next_at = 0
    for at in sorted(at for at in shown | matched if 0 <= at < len(text)):
        if at > next_at:
            add("…", False)
        add(text[at], at in matched)
        next_at = at + 1
    if next_at < len(text):
        add("…", False)
    return parts
