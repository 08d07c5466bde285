"""Changing a session's fields, and pausing and resuming it."""

from datetime import timedelta

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.db.columns import NOW
from turnlane.db.pool import call
from turnlane.db.rows import read_all
from turnlane.features.sessions.answering import answer_all
from turnlane.features.sessions.erased import lock_unless_erased
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow, get_session, lock_or_create_session
from turnlane.queue.submit import announce_submitted
from turnlane.queue.tables import sessions


def patch(
    backend: Backend, key: SessionKey, changes: Json, *, must_exist: bool = False, answer: bool = False
) -> SessionRow:
    """Like any first write, this creates the session, unless it `must_exist`. With `answer`, see `answer_all`."""
    tenant_full, submitted = answer and backend.is_full(key.tenant), []
    with backend.db.transaction() as db:
        if must_exist:
            before = get_session(db, key, lock=True)
        else:
            before = (lock_unless_erased if "paused" in changes or answer else lock_or_create_session)(
                db, key
            )
        session = update_session(db, before, changes)
        if changes.get("paused"):
            call(db, "skip_unfinished", session_pk=session.pk)
            call(db, "on_session_paused", session_pk=session.pk)
        elif before.paused and not session.paused:
            call(db, "on_session_resumed", session_pk=session.pk)
        if answer:
            if session.paused:
                message = 'This session is paused, so the agent would not answer. Send "paused": false too.'
                raise Conflict(message, code="session_paused", param="answer")
            submitted = answer_all(backend, db, session, tenant_full)
            session = get_session(db, key)
    if changes.get("paused") and session.ready_at:
        backend.wake(session.hash, session.pk)
    for each in submitted:
        announce_submitted(backend, each)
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
