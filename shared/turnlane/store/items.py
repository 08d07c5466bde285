"""Reading the stored messages behind a conversation's items."""

from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import NotFound
from turnlane.core.ids import SessionKey
from turnlane.core.messages import Message
from turnlane.store.paging import Order
from turnlane.store.sessions import SessionRow, find_session, has_key
from turnlane.store.tables import messages, sessions, turns


class StoredMessage(NamedTuple):
    id: str
    message: Message
    # Those of its turn: see `TurnOptions`.
    phases: dict[str, str] | None


def no_conversation() -> NotFound:
    return NotFound("There is no such conversation in this scope.", code="conversation_not_found")


def no_item() -> NotFound:
    return NotFound("There is no such item in this conversation.", code="item_not_found")


def get_conversation(db: sa.Connection, key: SessionKey, *, lock: bool = False) -> SessionRow:
    session = find_session(db, has_key(key) & ~sessions.c.hidden, lock=lock)
    if session is None:
        raise no_conversation()
    return session


def read_messages(
    db: sa.Connection, session_pk: int, first_id: str | None, count: int, order: Order = "asc"
) -> list[StoredMessage]:
    """From the message `first_id` on, that one included. Empty if the session has no such message."""
    position = messages.c.position
    query = (
        sa.select(messages.c.id, messages.c.message, turns.c.options["phases"])
        .select_from(messages.outerjoin(turns, turns.c.id == messages.c.turn_id))
        .where(messages.c.session_pk == session_pk)
        .order_by(position.desc() if order == "desc" else position)
    )
    if first_id is not None:
        first = messages.alias("first")
        named = (first.c.session_pk == session_pk) & (first.c.id == first_id)
        start = sa.select(first.c.position).where(named).scalar_subquery()
        query = query.where(position <= start if order == "desc" else position >= start)
    return [StoredMessage(*row) for row in db.execute(query.limit(count))]
