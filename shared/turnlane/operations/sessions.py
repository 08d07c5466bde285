"""Changing, forking and erasing sessions."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from turnlane.bus import live_text
from turnlane.core.ids import Owner, SessionKey, new_id
from turnlane.core.jsonio import Json
from turnlane.operations.backend import Backend
from turnlane.store import endings, erase, history, sessions
from turnlane.store.fork import fork_session
from turnlane.store.sessions import SessionRow
from turnlane.store.submit import earlier_result, fingerprint, remember_result


def patch(backend: Backend, key: SessionKey, changes: Json) -> SessionRow:
    """Like any first write, this creates the session."""
    with backend.db.transaction() as db:
        session = sessions.update_session(db, sessions.lock_or_create_session(db, key), changes)
        pausing = changes.get("paused") and session.ready_at
        if pausing:
            endings.skip_unfinished(db, session)
    if pausing:
        backend.wake(session.hash, session.pk)
    return session


def fork(
    backend: Backend,
    source_key: SessionKey,
    *,
    fork_id: str | None = None,
    turn_id: str | None = None,
    idempotency_key: str | None = None,
    hidden: bool = False,
) -> SessionRow:
    owner = source_key.owner
    request = fingerprint("fork", fork_id, turn_id)
    with backend.db.transaction() as db:
        source = sessions.get_session(db, source_key, lock=True)
        if idempotency_key and (earlier := earlier_result(db, source.pk, idempotency_key, request)):
            return sessions.get_session(db, owner.session(earlier))
        key = owner.session(new_id("session") if fork_id is None else fork_id)
        copy = fork_session(db, backend.signer, source, key, turn_id, hidden)
        if idempotency_key:
            remember_result(db, source.pk, idempotency_key, request, copy.id)
        return copy


def remove_message(backend: Backend, key: SessionKey, message_id: str) -> SessionRow:
    with backend.db.transaction() as db:
        session = sessions.get_session(db, key, lock=True)
        history.remove_message(db, backend.signer, session, message_id)
        return session


def erase_session(backend: Backend, key: SessionKey) -> None:
    if not _erase_one(backend, lambda db: sessions.find_session(db, sessions.has_key(key), lock=True)):
        raise sessions.no_session()


def erase_scope(backend: Backend, owner: Owner) -> int:
    """One short transaction for each session, so live traffic never waits for long. Returns how many."""
    count, after = 0, ""
    while session := _erase_one(backend, partial(erase.lock_next_of_scope, owner=owner, after_id=after)):
        count, after = count + (not session.hidden), session.id
    return count


def erase_expired(backend: Backend, limit: int) -> int:
    count = 0
    while count < limit and _erase_one(backend, erase.lock_next_expired):
        count += 1
    return count


def _erase_one(backend: Backend, lock: Callable[[Connection], SessionRow | None]) -> SessionRow | None:
    with backend.db.transaction() as db:
        session = lock(db)
        if session is None:
            return None
        cancelled, attempts = erase.erase_session(db, session, live_text.LIFETIME)
    backend.outbox.send(live_text.forget(attempts, running=[turn.id for turn in cancelled]))
    backend.announce(session.hash, session.pk, cancelled)
    return session
