"""Whole sessions in and out, for import, export and replays of stored sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner, SessionKey, new_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.signing import SignedMessage, Signer
from turnlane.store.database import call
from turnlane.store.history import TurnMessages, load_verified, new_messages, signed_name
from turnlane.store.sessions import SessionRow, create_session, find_session, has_key, key_of, owned_by
from turnlane.store.tables import NOW, messages, sessions, turns

Imported = Literal["created", "extended", "unchanged"]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Sessions by their agent, and by when they were last active."""

    agent: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def of(self, owner: Owner) -> sa.ColumnElement[bool]:
        where = owned_by(owner) & ~sessions.c.hidden
        if self.agent is not None:
            where &= sessions.c.agent == self.agent
        if self.since is not None:
            where &= sessions.c.updated_at >= self.since
        if self.until is not None:
            where &= sessions.c.updated_at < self.until
        return where


def select_session_pks(db: sa.Connection, owner: Owner, wanted: Selection, sample: int | None) -> list[int]:
    """Oldest first. A sample goes by a hash of the id, so two replays to be compared get the same one."""
    query = sa.select(sessions.c.pk).where(wanted.of(owner), sessions.c.last_position > 0)
    return sorted(db.scalars(query.order_by(sa.func.md5(sessions.c.id)).limit(sample) if sample else query))


def session_ids_after(
    db: sa.Connection, owner: Owner, wanted: Selection, after: str, limit: int
) -> dict[int, str]:
    """By pk, in the order of their ids."""
    query = sa.select(sessions.c.pk, sessions.c.id).where(wanted.of(owner), sessions.c.id > after)
    return {row.pk: row.id for row in db.execute(query.order_by(sessions.c.id).limit(limit))}


def hold_sessions(db: sa.Connection, pks: Sequence[int]) -> list[int]:
    """Keep sessions from being erased until the transaction ends. One being erased now is left out."""
    query = sa.select(sessions.c.pk).where(sessions.c.pk.in_(pks))
    return list(db.scalars(query.with_for_update(read=True, key_share=True, skip_locked=True)))


def load_sessions(
    db: sa.Connection, signer: Signer, pks: Sequence[int]
) -> list[tuple[SessionRow, list[Message]]]:
    """Those that still exist, in the order given, each with its verified history of the same moment."""
    row = sa.func.json_build_array(messages.c.position, messages.c.message, messages.c.signature)
    history = sa.select(sa.func.json_agg(row)).where(messages.c.session_pk == sessions.c.pk).scalar_subquery()
    found = {
        row.pk: row
        for row in db.execute(sa.select(sessions, history.label("history")).where(sessions.c.pk.in_(pks)))
    }
    loaded = []
    for session in (found[pk] for pk in pks if pk in found):
        rows = sorted((SignedMessage(*row) for row in session.history or ()), key=lambda row: row.position)
        signer.verify(signed_name(session.pk, key_of(session)), rows, session.seal)
        loaded.append((session, [row.message for row in rows]))
    return loaded


def import_session(
    db: sa.Connection, signer: Signer, key: SessionKey, history: list[Message], columns: Json
) -> Imported:
    """Create the session, or add what a longer recording has. No stored message is ever replaced."""
    while not (session := find_session(db, has_key(key), lock=True)):
        if session := create_session(db, key, state_on_turn=False, **columns):
            _append(db, signer, session, history)
            return "created"
    stored = [row.message for row in load_verified(db, signer, session)]
    if stored[: len(history)] != history[: len(stored)]:
        raise Conflict(
            "A session with this id has other messages. Use another id or scope.", code="session_exists"
        )
    this_session = sessions.update().where(sessions.c.pk == session.pk)
    if session.agent is None and columns["agent"]:
        db.execute(this_session.values(agent=columns["agent"]))
    if len(history) <= len(stored):
        return "unchanged"
    if session.ready_at is not None:
        raise Conflict("Its session has unfinished turns. Try again when they end.", code="session_busy")
    if columns["state"]:
        # The file is a later moment of this session, and its state goes with its messages.
        db.execute(this_session.values(state=columns["state"], state_on_turn=False))
    _append(db, signer, session, history[len(stored) :])
    return "extended"


def _append(db: sa.Connection, signer: Signer, session: SessionRow, added: list[Message]) -> None:
    """A turn with no engine call, run on the spot: the session is locked and idle, so it is next."""
    turn_id, seq = new_id("turn"), session.last_seq + 1
    name = signed_name(session.pk, key_of(session))
    if not (rows := new_messages(signer, name, session.last_position, [TurnMessages(turn_id, seq, added)])):
        return
    turn = {"session_pk": session.pk, "seq": seq, "id": turn_id, "root_id": turn_id, "kind": "append"}
    db.execute(turns.insert(), turn | {"input": added})
    db.execute(sessions.update().where(sessions.c.pk == session.pk).values(last_seq=seq, ready_at=NOW))
    call(
        db,
        "finish_turn",
        session_pk=session.pk,
        fence=session.fence,
        last_seq=seq,
        status="completed",
        messages=rows.rows,
        seal=rows.seal,
        output="[]",
    )
