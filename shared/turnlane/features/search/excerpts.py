"""The messages that a search found, cut down to the matching words and what is around them."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from turnlane.core.jsonio import Json
from turnlane.core.sent import iso
from turnlane.db.functions import sql_function
from turnlane.features.search.matching import Match
from turnlane.features.search.tables import message_words
from turnlane.features.search.words import MAX_CHARACTERS, Phrase, words_of
from turnlane.queue.tables import messages, sessions

_FOR_EACH_SESSION = 3
_BEFORE, _AFTER = 50, 110


def find_excerpts(
    db: sa.Connection, match: Match, phrases: Sequence[Phrase], pks: Sequence[int]
) -> dict[int, list[Json]]:
    """For each session, its latest matching messages, the newest first."""
    latest = match.rows_of(sessions.c.pk, message_words.c.position.desc()).limit(_FOR_EACH_SESSION).lateral()
    text = sql_function.said_text(messages.c.message, MAX_CHARACTERS)
    role = messages.c.message["role"].astext
    is_found = (messages.c.session_pk == latest.c.session_pk) & (messages.c.position == latest.c.position)
    query = sa.select(sessions.c.pk, messages.c.id, role, messages.c.created_at, text).select_from(
        sessions.join(latest, sa.true()).join(messages, is_found)
    )
    found = defaultdict(list)
    for pk, id_, said_by, time, said in db.execute(
        query.where(sessions.c.pk.in_(pks)).order_by(messages.c.position.desc())
    ):
        parts = cut_out(said, phrases)
        shown = {"text": "".join(part["text"] for part in parts), "parts": parts}
        found[pk].append({"message_id": id_, "role": said_by, "created_at": iso(time), **shown})
    return found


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
