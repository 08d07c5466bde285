"""Which turn holds a message that a front end sends again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.messages import Message, text_of
from turnlane.features.chats.tables import chat_messages
from turnlane.features.files.types import file_id_of
from turnlane.queue.history import last_messages
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import messages, turns
from turnlane.queue.turns import TurnRow, find_turns

_STORED_ID = re.compile(r"msg_([0-9a-f]{32})_([0-9]{1,9})")


class Said(NamedTuple):
    id: str
    message: Message


class Known(NamedTuple):
    turn: TurnRow
    # The index of the message in the turn's input.
    place: int

    def equals(self, message: Message) -> bool:
        """Whether a message that is sent again is this one.

        It may lack its images, which a page may not have been shown. A deleted message equals any, so that it does not
        come back as new.
        """
        stored = self.turn.input[self.place]
        same_files = _files(message) in ([], _files(stored))
        return bool(stored.get("deleted")) or (text_of(stored) == text_of(message) and same_files)


def versions_of(db: sa.Connection, session: SessionRow, message_id: str) -> list[Known]:
    """The stored messages with this id, oldest first.

    The id is the front end's own, or one that it has read from the history.
    """
    in_session = turns.c.session_pk == session.pk
    found = []
    if stored := _STORED_ID.fullmatch(message_id):
        for turn in find_turns(db, in_session, turns.c.id == f"turn_{stored[1]}"):
            found.append(Known(turn, int(stored[2]) - len((turn.options or {}).get("preamble", ()))))
    named = sa.select(chat_messages.c.turn_seq, chat_messages.c.from_end).filter_by(
        session_pk=session.pk, id=message_id
    )
    if places := {row.turn_seq: row.from_end for row in db.execute(named)}:
        held = find_turns(db, in_session, turns.c.seq.in_(places))
        found += [Known(turn, len(turn.input) - places[turn.seq]) for turn in held]
    # A stored id can name any message of an input, and a page must not probe or rewrite a hidden one.
    return [
        known
        for known in found
        if 0 <= known.place < len(known.turn.input) and known.turn.input[known.place]["role"] == "user"
    ]


def continued_seq(db: sa.Connection, session: SessionRow, earlier: Sequence[Message]) -> int | None:
    """The history's last turn, if the history ends as `earlier` does. A reply may be several texts joined."""
    stored = last_messages(db, session.pk)
    if not (stored and earlier and _ends_with(text_of(earlier[-1]), text_of(stored[-1]))):
        return None
    given, kept = ([text_of(each) for each in some if each["role"] == "user"] for some in (earlier, stored))
    if any(map(str.__ne__, reversed(given), reversed(kept))):
        return None
    last = sa.select(sa.func.max(messages.c.turn_seq)).where(messages.c.session_pk == session.pk)
    return int(db.execute(last).scalar_one())


def remember_ids(db: sa.Connection, session: SessionRow, turn_id: str, said: Sequence[Said]) -> None:
    """Store the front end's ids of those messages in `said` that end the turn's input."""
    turn = find_turns(db, turns.c.id == turn_id)[0]
    for from_end, (each, stored) in enumerate(zip(said[::-1], turn.input[::-1], strict=False), 1):
        if stored["role"] != "user" or text_of(stored) != text_of(each.message):
            return
        row = insert(chat_messages).values(
            session_pk=session.pk, id=each.id, turn_seq=turn.seq, from_end=from_end
        )
        db.execute(row.on_conflict_do_nothing())


def _ends_with(shown: str, stored: str) -> bool:
    """Whether the text that a client shows has the stored text at the end of a paragraph.

    A client is shown a question's options, and what is to be confirmed, after the stored text.
    """
    return f"{stored.strip()}\n\n" in f"{shown.strip()}\n\n"


def _files(message: Message) -> list[object]:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return [
        file_id_of(part)
        or (part["image_url"].get("url") if isinstance(part.get("image_url"), dict) else part)
        for part in parts
        if part["type"] != "text"
    ]
