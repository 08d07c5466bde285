"""Erasing sessions. Foreign keys take everything that belongs to one along with it."""

from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.ids import Owner
from turnlane.store.endings import cancel_all
from turnlane.store.sessions import SessionRow, owned_by
from turnlane.store.tables import sessions, turns
from turnlane.store.turns import Turn


class Erased(NamedTuple):
    cancelled: list[Turn]
    # The attempts of each turn whose live text may still be in Redis.
    recent_attempts: dict[str, int]


def erase_session(db: sa.Connection, session: SessionRow, recent: timedelta) -> Erased:
    """The caller holds the session's lock."""
    cancelled = cancel_all(db, session) if session.ready_at else []
    streamed = (turns.c.attempts > 0) & (turns.c.finished_at > sa.func.now() - recent)
    rows = db.execute(
        sa.select(turns.c.id, turns.c.attempts).where(turns.c.session_pk == session.pk, streamed)
    ).all()
    db.execute(sessions.delete().where(sessions.c.pk == session.pk))
    return Erased(cancelled, {row.id: row.attempts for row in rows})


def lock_next_of_scope(db: sa.Connection, owner: Owner, after_id: str) -> SessionRow | None:
    query = sessions.select().where(owned_by(owner), sessions.c.id > after_id).order_by(sessions.c.id)
    return db.execute(query.limit(1).with_for_update()).first()


def lock_next_expired(db: sa.Connection) -> SessionRow | None:
    """A busy session never expires."""
    query = sessions.select().where(sessions.c.expires_at < sa.func.now(), sessions.c.ready_at.is_(None))
    return db.execute(
        query.order_by(sessions.c.expires_at).limit(1).with_for_update(skip_locked=True)
    ).first()
