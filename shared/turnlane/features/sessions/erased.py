"""Only a customer's message may bring back a session that was erased, and not a late event, schedule or pause."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.ids import SessionKey
from turnlane.features.sessions.tables import erased_sessions
from turnlane.queue.idempotency import fingerprint
from turnlane.queue.sessions import SessionRow, get_session, has_key, lock_or_create_session


def note_erased(db: sa.Connection, key: SessionKey, *, on_request: bool) -> None:
    """Remember that a session was erased on request. One that has only expired may be begun again in any way."""
    row = {"key_hash": fingerprint(*key)}
    noting = insert(erased_sessions).values(row).on_conflict_do_nothing()
    db.execute(noting if on_request else erased_sessions.delete().filter_by(**row))


def has_existed(db: sa.Connection, key: SessionKey) -> bool:
    """Whether the session exists or was erased on request. If so, the caller must not create it.

    One that exists now counts too, since it may be erased before the caller gets to it.
    """
    was_erased = sa.exists().where(erased_sessions.c.key_hash == fingerprint(*key))
    return bool(db.scalar(sa.select(sa.exists().where(has_key(key)) | was_erased)))


def lock_unless_erased(db: sa.Connection, key: SessionKey) -> SessionRow:
    """Lock the session, and create it first if it has never existed. Raises NotFound if it was erased."""
    return get_session(db, key, lock=True) if has_existed(db, key) else lock_or_create_session(db, key)
