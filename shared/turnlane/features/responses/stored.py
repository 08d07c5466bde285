"""Responses, and the hidden sessions that hold those with no conversation.

A chain is a hidden session whose responses each follow the one before. A branch is a hidden fork. Its
`source_pk` is the origin: the conversation or chain that it first came from, and with which it is erased.
"""

from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.bus import live_text
from turnlane.core.errors import NotFound, Unavailable
from turnlane.core.ids import Owner
from turnlane.core.turn import EncodedTurn
from turnlane.core.turn_options import TurnOptions
from turnlane.db.columns import NOW
from turnlane.features.sessions.erasing import erase_session
from turnlane.features.sessions.redaction import redact_turn
from turnlane.queue.backend import Backend
from turnlane.queue.cancel import cancel
from turnlane.queue.sessions import SessionRow, find_session, owned_by
from turnlane.queue.submit import NewTurn
from turnlane.queue.tables import sessions, turns
from turnlane.queue.turns import TURN_JSON, lock_session_of_turn


class StoredResponse(NamedTuple):
    turn: EncodedTurn
    options: TurnOptions


def no_response() -> NotFound:
    return NotFound("There is no such response in this scope.", code="response_not_found")


def get_response(backend: Backend, owner: Owner, turn_id: str) -> StoredResponse:
    with backend.db.connect() as db:
        return read_response(db, owner, turn_id)


def read_response(db: sa.Connection, owner: Owner, turn_id: str) -> StoredResponse:
    query = sa.select(turns.c.status, TURN_JSON.label("text"), turns.c.options)
    row = db.execute(
        query.select_from(turns.join(sessions)).where(turns.c.id == turn_id, owned_by(owner))
    ).first()
    if row is None or "response" not in (row.options or {}):
        raise no_response()
    return StoredResponse(EncodedTurn(turn_id, row.status, row.text), row.options)


def lock_origin(db: sa.Connection, owner: Owner, turn_id: str) -> SessionRow:
    """Lock the session that a response's branch first came from, or else its own.

    Whoever branches or deletes locks the origin first, so no branch copies text that is being deleted.
    """
    own = sessions.alias("own")
    origin_pk = (
        sa.select(sa.func.coalesce(own.c.source_pk, own.c.pk))
        .select_from(turns.join(own, own.c.pk == turns.c.session_pk))
        .where(turns.c.id == turn_id)
        .scalar_subquery()
    )
    origin = find_session(db, (sessions.c.pk == origin_pk) & owned_by(owner), lock=True)
    if origin is None:
        raise no_response()
    return origin


def _drop_if_unused(db: sa.Connection, session: SessionRow) -> None:
    """Erase a locked hidden session that has no response left and no branch, since nothing can reach it."""
    branches = sessions.alias("branches")
    is_response = sa.func.json_extract_path(turns.c.options, "response").is_not(None)
    db.execute(
        sessions.delete().where(
            sessions.c.pk == session.pk,
            sessions.c.hidden,
            sessions.c.ready_at.is_(None),
            ~sa.exists().where(turns.c.session_pk == session.pk, is_response),
            ~sa.exists().where(branches.c.source_pk == session.pk),
        )
    )


def delete_response(backend: Backend, owner: Owner, turn_id: str) -> None:
    if not get_response(backend, owner, turn_id).turn.is_final:
        cancel(backend, owner, turn_id)
    with backend.db.transaction() as db:
        origin = lock_origin(db, owner, turn_id)
        session, turn = lock_session_of_turn(db, owner, turn_id)
        redact_turn(db, backend.signer, origin, turn)
        _drop_if_unused(db, session)
        _drop_if_unused(db, origin)
    if turn.attempts:
        backend.outbox.send(live_text.forget({turn_id: turn.attempts}, running=[]))


def discard_response(backend: Backend, owner: Owner, turn: EncodedTurn) -> None:
    """Erase a response that is not to be stored. If that fails, its session expires."""
    with suppress(NotFound, Unavailable):
        erase_session(backend, owner.session(turn.to_json()["session_id"]))


def find_unanswered(
    backend: Backend, new: NewTurn, previous_id: str | None, seconds: float
) -> StoredResponse | None:
    """An equal request's response that had not ended `seconds` ago, when its client gave up waiting for it."""
    owner, mark = new.session.owner, (new.options or {})["request"]
    of_previous = sa.select(turns.c.session_pk).where(turns.c.id == previous_id)
    # A new chain or branch has the mark in its id, so an index finds it.
    marked = (sessions.c.id > f"chain_{mark}") & (sessions.c.id < f"chain_{mark}~")
    named = marked | (sessions.c.id == new.session.id)
    holders = sa.select(sessions.c.pk).where(owned_by(owner), named).union(of_previous)
    query = (
        sa.select(turns.c.id)
        .join(sessions)
        .where(
            sessions.c.pk.in_(holders),
            owned_by(owner),
            turns.c.seq > sessions.c.last_seq - backend.settings.max_session_backlog,
            sa.func.coalesce(turns.c.finished_at, NOW) > NOW - timedelta(seconds=seconds),
            sa.func.json_extract_path_text(turns.c.options, "request") == mark,
        )
    )
    with backend.db.connect() as db:
        found = db.scalar(query.order_by(turns.c.created_at.desc()).limit(1))
        return read_response(db, owner, found) if found else None
