"""Bringing the index up to date, a batch at a time. Any worker may, and one at a time does."""

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.db.pool import Database, call
from turnlane.features.search.matching import words_of_id, words_of_message
from turnlane.features.search.tables import stale_sessions
from turnlane.features.search.words import MAX_CHARACTERS
from turnlane.features.sessions.listed import CHAIN_PREFIX
from turnlane.features.status.reading import roll_up
from turnlane.queue.backend import Backend

# An erasure of one of a batch's sessions waits for the batch, so it is small.
_SESSIONS = 100
_BYTES = 400_000
_ANY_STALE = sa.select(sa.exists().select_from(stale_sessions))
_TRY_LOCK = sa.text("SELECT pg_try_advisory_xact_lock(hashtext('turnlane.search'), 0)")


def keep_index(backend: Backend) -> bool:
    if not has_work(backend.db):
        return False
    with backend.db.connect() as db:
        # This is what marks the sessions of ended turns as stale.
        roll_up(db)
    return index_batch(backend.db)


def mark_waiting_sessions(backend: Backend) -> None:
    backend.db.call("mark_waiting_sessions", limit=10 * _SESSIONS)


def has_work(database: Database) -> bool:
    return bool(database.call("index_has_work"))


def index_batch(database: Database) -> bool:
    """Index one batch of stale sessions, and return whether another call would find more to do."""
    with database.transaction() as db:
        if not db.scalar(_TRY_LOCK):
            return False
        can_walk_on = call(db, "walk_sessions", limit=_SESSIONS)
        taken = call(db, "take_stale_sessions", limit=_SESSIONS, chain_prefix=CHAIN_PREFIX)
        # If this call made no progress, another would only meet the same locks.
        return bool((taken and _index(db, taken) and db.scalar(_ANY_STALE)) or can_walk_on)


def _index(db: sa.Connection, taken: list[Json]) -> bool:
    """Index the new messages and inputs of these sessions, and return whether that made any progress."""
    unread = call(db, "unread_messages", sessions=jsonio.dumps(taken), length=MAX_CHARACTERS, bytes=_BYTES)
    by_pk = {session["pk"]: session for session in taken}
    owners = {session["pk"]: Owner(session["tenant"], session["scope"]) for session in taken}
    for pk, session in by_pk.items():
        if session["read_to"] is None:
            session.update(read_to=0, id_words=words_of_id(owners[pk], session["id"]))
    rows = []
    for pk, position, text in unread:
        if text is not None:
            by_pk[pk]["read_to"] = position
        if text:
            rows.append({"pk": pk, "position": position, "words": words_of_message(owners[pk], text)})
    call(db, "store_words", sessions=jsonio.dumps(taken), messages=jsonio.dumps(rows))
    return _index_inputs(db, owners) or any(text is not None for _, _, text in unread)


def _index_inputs(db: sa.Connection, owners: dict[int, Owner]) -> bool:
    unread = call(db, "unread_inputs", session_pks=list(owners), length=MAX_CHARACTERS, limit=_SESSIONS)
    rows = [
        {"pk": pk, "seq": seq, "size": size, "words": words_of_message(owners[pk], text)}
        for pk, seq, size, text in unread
    ]
    if rows:
        call(db, "store_input_words", inputs=jsonio.dumps(rows))
    return bool(rows)
