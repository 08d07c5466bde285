"""Creating and changing conversations, which are sessions, and deleting their items."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import NotFound
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.pages import Order
from turnlane.db.paging import read_rows, size_of
from turnlane.features.sessions.changing import update_session
from turnlane.features.sessions.redaction import redact_message
from turnlane.queue.backend import Backend
from turnlane.queue.idempotency import Once
from turnlane.queue.sessions import SessionRow, create_session, find_session, has_key
from turnlane.queue.submit import NewTurn, announce_submitted, submit_in
from turnlane.queue.tables import messages, sessions, turns


class StoredMessage(NamedTuple):
    id: str
    message: Message
    # The options of its turn: see `TurnOptions`.
    phases: dict[str, str] | None


def no_conversation() -> NotFound:
    return NotFound("There is no such conversation in this scope.", code="conversation_not_found")


def no_item() -> NotFound:
    return NotFound("There is no such item in this conversation.", code="item_not_found")


def create_conversation(
    backend: Backend, first: NewTurn, metadata: Json, idempotency_key: str | None
) -> SessionRow:
    """Create `first.session`, and in the same commit append `first.input` if there is any."""
    owner = first.session.owner
    tenant_full = backend.is_full(owner.tenant)
    with backend.db.transaction() as db:
        once = Once(db, owner, idempotency_key, first.fingerprint())
        if once.earlier:
            return _get_conversation(db, owner.session(once.earlier))
        session = create_session(db, first.session, metadata=metadata)
        assert session is not None
        once.remember(session.pk, session.id)
        if not first.input:
            return session
        submitted = submit_in(backend, db, first, tenant_full)
    announce_submitted(backend, submitted)
    return session


def set_metadata(backend: Backend, key: SessionKey, metadata: Json) -> SessionRow:
    with backend.db.transaction() as db:
        return update_session(db, _get_conversation(db, key, lock=True), {"metadata": metadata})


def delete_item(
    backend: Backend, key: SessionKey, message_id: str, cut: Callable[[StoredMessage], Message | None]
) -> SessionRow:
    """Remove one item from a conversation.

    One message can hold several items. `cut` gives what is left of it without the item, if anything.
    """
    with backend.db.transaction() as db:
        session = _get_conversation(db, key, lock=True)
        found = db.execute(_messages_from(session.pk, message_id).limit(1)).first()
        if found is None:
            raise no_item()
        redact_message(db, backend.signer, session, message_id, cut(StoredMessage._make(found)))
        return session


def read_conversation(backend: Backend, key: SessionKey) -> SessionRow:
    with backend.db.connect() as db:
        return _get_conversation(db, key)


def list_stored(
    backend: Backend, key: SessionKey, first_id: str | None, count: int, order: Order
) -> tuple[list[StoredMessage], bool]:
    """The message `first_id` and up to `count` after it, and whether more follow."""
    named = first_id is not None
    with backend.db.connect() as db:
        query = _messages_from(_get_conversation(db, key).pk, first_id, order)
        size = size_of(messages.c.message) if count else None
        rows, has_more = read_rows(db, query, count + named, size, least=1 + named)
    return [StoredMessage._make(row) for row in rows], has_more


def _get_conversation(db: sa.Connection, key: SessionKey, *, lock: bool = False) -> SessionRow:
    session = find_session(db, has_key(key) & ~sessions.c.hidden, lock=lock)
    if session is None:
        raise no_conversation()
    return session


def _messages_from(session_pk: int, first_id: str | None, order: Order = "asc") -> sa.Select[Any]:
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
    return query
