"""Checking and signing every stored session."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import HistoryTampered
from turnlane.core.ids import SessionKey
from turnlane.core.signing import SignedMessage, Signer
from turnlane.store.database import Database
from turnlane.store.history import load_history, load_verified, sign_history, signed_name
from turnlane.store.sessions import SessionRow, find_session, key_of
from turnlane.store.tables import installation, sessions


class Checked(NamedTuple):
    session: SessionKey
    messages: int = 0
    problem: str | None = None


def verify_sessions(db: Database, signer: Signer, where: sa.ColumnElement[bool]) -> Iterator[Checked]:
    for session in _each_session(db, where):
        try:
            with db.connect() as connection:
                checked = Checked(key_of(session), len(load_verified(connection, signer, session)))
        except HistoryTampered as error:
            checked = Checked(key_of(session), problem=error.message)
        yield checked


def sign_sessions(
    db: Database, signer: Signer, where: sa.ColumnElement[bool], *, trust: bool
) -> Iterator[Checked]:
    """Sign with the first key. Unless `trust` is set, a session that fails its check is left as it is."""
    for listed in _each_session(db, where):
        with db.transaction() as connection:
            session = find_session(connection, sessions.c.pk == listed.pk, lock=True)
            history = load_history(connection, listed.pk)
            if session is None or history is None:
                continue
            try:
                if not trust:
                    _check_signed_part(signer, session, history.rows, history.seal)
                checked = Checked(key_of(session), sign_history(connection, signer, session, history.rows))
            except HistoryTampered as error:
                checked = Checked(key_of(session), problem=error.message)
        yield checked


def note_signing(db: Database, signer: Signer) -> None:
    """The first start with keys signs what was stored without them. Later ones leave unsigned data refused."""
    with db.connect() as connection:
        if connection.scalar(sa.select(installation.c.signing)) or not signer.enabled:
            return
    for _ in sign_sessions(db, signer, sa.true(), trust=False):
        pass
    with db.connect() as connection:
        connection.execute(installation.update().values(signing=True))


def _check_signed_part(
    signer: Signer, session: SessionRow, rows: list[SignedMessage], seal: str | None
) -> None:
    """A write without keys leaves unsigned messages at the end, and no seal."""
    name = signed_name(session.pk, key_of(session))
    if seal is None:
        signed = max((index + 1 for index, row in enumerate(rows) if row.signature), default=0)
        rows = rows[:signed]
        seal = signer.seal(name, rows[-1].position if rows else 0)
    signer.verify(name, rows, seal)


def _each_session(db: Database, where: sa.ColumnElement[bool]) -> Iterator[Any]:
    after = 0
    query = sa.select(sessions.c.pk, sessions.c.tenant, sessions.c.scope, sessions.c.id).where(where)
    while True:
        with db.connect() as connection:
            batch = connection.execute(
                query.where(sessions.c.pk > after).order_by(sessions.c.pk).limit(500)
            ).all()
        if not batch:
            return
        yield from batch
        after = batch[-1].pk
