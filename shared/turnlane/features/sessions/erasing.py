"""Erasing sessions. Foreign keys take everything that belongs to one along with it."""

from typing import Any

import sqlalchemy as sa

from turnlane.bus import live_text
from turnlane.core.ids import Owner, SessionKey
from turnlane.db.rows import read_all, read_first
from turnlane.features.inbox.tables import inbox_items, may_be_open
from turnlane.features.installed import features, scope_tables
from turnlane.features.sessions.erased import note_erased
from turnlane.features.sessions.listed import IS_UNSTORED
from turnlane.queue.backend import Backend
from turnlane.queue.cancel import cancel_all
from turnlane.queue.sessions import SessionRow, has_key, no_session, owned_by
from turnlane.queue.tables import sessions, turns

_BATCH = 100


def erase_session(backend: Backend, key: SessionKey) -> None:
    if not _erase_first(backend, sessions.select().where(has_key(key))):
        raise no_session()


def erase_scope(backend: Backend, owner: Owner) -> int:
    """Erase all that a scope has, and return how many sessions that was.

    Each session gets a short transaction of its own, so live traffic never waits for long.
    """
    count, after, query = 0, "", sessions.select().where(owned_by(owner)).order_by(sessions.c.id)
    while session := _erase_first(backend, query.where(sessions.c.id > after)):
        count, after = count + (not session.hidden), session.id
    # Last, because a turn that the erasure ends still commits its effects.
    with backend.db.transaction() as db:
        for table in scope_tables():
            db.execute(table.delete().where(owned_by(owner, table)))
        for feature in features():
            if feature.scope_erased:
                feature.scope_erased(db, owner)
    return count


def erase_expired(backend: Backend) -> bool:
    """Erase a batch of expired sessions, and return whether there may be more. One with work waiting is spared."""
    expired = sessions.select().where(
        sessions.c.expires_at < sa.func.now(),
        sessions.c.ready_at.is_(None),
        IS_UNSTORED | ~is_spared(),
    )
    with backend.db.connect() as db:
        pks = db.scalars(
            expired.with_only_columns(sessions.c.pk).order_by(sessions.c.expires_at).limit(_BATCH)
        ).all()
    erased = [_erase_first(backend, expired.where(sessions.c.pk == pk), expired=True) for pk in pks]
    return len(pks) == _BATCH and any(erased)


def is_spared() -> sa.ColumnElement[bool]:
    """The condition that a session has something open, such as an approval, and so must outlive its expiry."""
    kinds = [source.kind for feature in features() for source in feature.inbox if source.keeps_session]
    own = (feature.keeps_session for feature in features() if feature.keeps_session is not None)
    return sa.or_(*own, may_be_open(sessions.c.pk, inbox_items.c.kind.in_(kinds)))


def _erase_first(backend: Backend, query: sa.Select[Any], expired: bool = False) -> SessionRow | None:
    """Erase the first session that the query finds, with its tasks and its live text, and return it."""
    with backend.db.transaction() as db:
        session = read_first(
            db, SessionRow, query.limit(1).with_for_update(key_share=True, skip_locked=expired)
        )
        if session is None:
            return None
        family = with_children(db, session)
        # The full lock is taken only after the children's, because a child's turn that is ending holds a share of its
        # parent's key.
        db.execute(sa.select(sessions.c.pk).filter_by(pk=session.pk).with_for_update())
        cancelled = {each.pk: cancel_all(db, each) for each in family if each.ready_at}
        # These turns' live text may still be in Redis.
        streamed = (turns.c.attempts > 0) & (turns.c.finished_at > sa.func.now() - live_text.LIFETIME)
        recent = sa.select(turns.c.id, turns.c.attempts).where(
            turns.c.session_pk.in_([each.pk for each in family]), streamed
        )
        attempts = {row.id: row.attempts for row in db.execute(recent)}
        db.execute(sessions.delete().where(sessions.c.pk == session.pk))
        if not session.hidden:
            note_erased(db, session.key, on_request=not expired)
    running = [turn.id for ended in cancelled.values() for turn in ended]
    backend.outbox.send(live_text.forget(attempts, running=running))
    for each in family:
        backend.announce(each.hash, each.pk, cancelled.get(each.pk, ()))
    return session


def with_children(db: sa.Connection, session: SessionRow) -> list[SessionRow]:
    """The session and those of its tasks, each locked after its parent."""
    family, parents = [session], [session]
    while parents:
        below = sessions.select().where(
            sessions.c.source_pk.in_([each.pk for each in parents]), ~sessions.c.hidden
        )
        parents = read_all(db, SessionRow, below.order_by(sessions.c.pk).with_for_update(key_share=True))
        family += parents
    return family
