"""What a session's stream reads: all that is new past a cursor, and whether anything has changed."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import SessionKey
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.db.functions import sql_function
from turnlane.db.paging import MAX_PAGE_BYTES
from turnlane.db.pool import Database
from turnlane.features.streams.session_cursor import SessionCursor
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import has_key
from turnlane.queue.tables import messages, sessions

MAX_TURNS = 50
MAX_MESSAGES = 200


class Progress(NamedTuple):
    """Changes whenever a turn is submitted, starts, is queued again or ends in its order."""

    pk: int
    fence: int
    head_seq: int
    last_seq: int


class NewMessage(NamedTuple):
    position: int
    seq: int
    # The message row, as JSON.
    text: str


class Changes(NamedTuple):
    created: int
    progress: Progress
    messages: list[NewMessage]
    # More messages may follow these.
    is_full: bool
    # By seq, in order. The turns before the first unfinished one, and those from there on.
    ended: dict[int, EncodedTurn]
    open: dict[int, EncodedTurn]


def read_changes(db: Database, key: SessionKey, cursor: SessionCursor) -> Changes | None:
    found = db.call(
        "session_changes",
        tenant=key.tenant,
        scope=key.scope,
        session_id=key.id,
        position=cursor.position,
        message_seq=cursor.message_seq,
        done_seq=cursor.done_seq,
        seen_seq=cursor.seen_seq,
        text_seq=cursor.text_seq,
        max_turns=MAX_TURNS,
        max_messages=MAX_MESSAGES,
        max_bytes=MAX_PAGE_BYTES,
    )
    if found is None:
        return None
    ended, unfinished = (
        {seq: EncodedTurn(turn_id, TurnStatus(status), text) for seq, turn_id, status, text in found[name]}
        for name in ("ended", "open")
    )
    new_messages = [NewMessage(*row) for row in found["messages"]]
    is_full = len(new_messages) == found["max_messages"]
    return Changes(found["created"], Progress(*found["progress"]), new_messages, is_full, ended, unfinished)


def session_progress(db: Database, keys: Sequence[SessionKey]) -> dict[SessionKey, Progress | None]:
    rows = db.call("session_progress", keys=jsonio.dumps(keys))
    return {key: row and Progress(*row) for key, row in zip(keys, rows, strict=True)}


def cursor_after(backend: Backend, key: SessionKey, message_id: str) -> SessionCursor:
    created = sql_function.creation_mark(sa.literal_column("sessions"))
    query = sa.select(created, messages.c.position, messages.c.turn_seq).select_from(messages.join(sessions))
    with backend.db.connect() as db:
        row = db.execute(query.where(has_key(key), messages.c.id == message_id)).first()
    if row is None:
        raise InvalidRequest("after is not the id of a message of this session.", param="after")
    return SessionCursor(row[0], row.position, row.turn_seq, row.turn_seq, row.turn_seq)
