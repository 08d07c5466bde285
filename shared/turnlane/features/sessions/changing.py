"""Changing a session's fields, and pausing and resuming it."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.errors import Conflict
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.db.columns import NOW
from turnlane.db.pool import call
from turnlane.db.rows import read_all
from turnlane.features.sessions.answering import answer_all
from turnlane.features.sessions.erased import lock_unless_erased
from turnlane.features.sessions.tables import past_settings
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow, get_session, lock_or_create_session
from turnlane.queue.submit import announce_submitted
from turnlane.queue.tables import sessions, turns


def patch(
    backend: Backend, key: SessionKey, changes: Json, *, must_exist: bool = False, answer: bool = False
) -> SessionRow:
    """Change a session's fields, and pause or resume it. With `answer`, the agent then answers what nobody has.

    Like any first write, this creates the session, unless it `must_exist`.
    """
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
    if any(changes.get(name, old) != old for name, old in _settings(session).items()):
        _keep_settings(db, session)
    call(db, "on_session_changed", session_pk=session.pk)
    return read_all(
        db,
        SessionRow,
        sessions.update().where(sessions.c.pk == session.pk).values(values).returning(sessions),
    )[0]


def _settings(session: SessionRow) -> Json:
    return {"instructions": session.instructions, "metadata": session.metadata}


def _keep_settings(db: sa.Connection, session: SessionRow) -> None:
    """Save the session's instructions and metadata before they change, so that a replay can give the turns so far what
    they had.
    """
    started = sa.select(*turns.c["session_pk", "seq", "attempts"]).filter_by(session_pk=session.pk)
    if last := db.execute(started.where(turns.c.attempts > 0).order_by(turns.c.seq.desc()).limit(1)).first():
        db.execute(insert(past_settings).values(last._asdict() | _settings(session)).on_conflict_do_nothing())
