"""Changing a session's fields, and pausing it."""

from datetime import timedelta

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.db.columns import NOW
from turnlane.db.pool import call
from turnlane.db.rows import read_all
from turnlane.queue.backend import Backend
from turnlane.queue.cancel import skip_unfinished
from turnlane.queue.sessions import SessionRow, find_session, has_key, lock_or_create_session, no_session
from turnlane.queue.tables import sessions


def patch(backend: Backend, key: SessionKey, changes: Json, *, must_exist: bool = False) -> SessionRow:
    """Like any first write, this creates the session, unless it `must_exist`."""
    with backend.db.transaction() as db:
        session = find_session(db, has_key(key), lock=True) if must_exist else lock_or_create_session(db, key)
        if session is None:
            raise no_session()
        session = update_session(db, session, changes)
        pausing = changes.get("paused") and session.ready_at
        if pausing:
            skip_unfinished(db, session)
    if pausing:
        backend.wake(session.hash, session.pk)
    return session


def update_session(db: sa.Connection, session: SessionRow, changes: Json) -> SessionRow:
    """Replace the given fields of a locked session."""
    values = {**changes, "updated_at": NOW}
    if "state" in changes:
        if session.worker is not None:
            raise Conflict(
                "A turn is running, and its state would overwrite this one. Wait for it, or cancel it.",
                code="session_busy",
                param="state",
            )
        values["state_on_turn"] = False
    if "expire_after_seconds" in changes:
        seconds = changes["expire_after_seconds"]
        values |= {"own_expiry": True, "expires_at": NOW + timedelta(seconds=seconds) if seconds else None}
    elif "expires_at" in changes:
        values |= {"own_expiry": True, "expire_after_seconds": None}
    call(db, "on_session_changed", session_pk=session.pk)
    return read_all(
        db,
        SessionRow,
        sessions.update().where(sessions.c.pk == session.pk).values(values).returning(sessions),
    )[0]
