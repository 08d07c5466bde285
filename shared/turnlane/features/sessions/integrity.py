"""Checking and signing every stored session."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import HistoryTampered
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.signing import SignedMessage, Signer
from turnlane.db.pool import Database
from turnlane.db.rows import read_all
from turnlane.queue.history import load_history, load_verified, sign_history
from turnlane.queue.records import sign_records
from turnlane.queue.sessions import SessionRow, find_session
from turnlane.queue.tables import installation, sessions


class Checked(NamedTuple):
    session: SessionKey
    messages: int = 0
    problem: str | None = None


def verify_sessions(db: Database, signer: Signer, only: Json) -> Iterator[Checked]:
    """Check the signatures of each session. `only` may name a tenant, a scope and an id."""
    for session in _each_session(db, only):
        try:
            with db.connect() as connection:
                checked = Checked(session.key, len(load_verified(connection, signer, session)))
        except HistoryTampered as error:
            checked = Checked(session.key, problem=error.message)
        yield checked


def sign_sessions(db: Database, signer: Signer, only: Json, *, trust: bool) -> Iterator[Checked]:
    """Sign with the first key. Unless `trust` is set, a session that fails its check is left as it is."""
    for listed in _each_session(db, only):
        with db.transaction() as connection:
            session = find_session(connection, sessions.c.pk == listed.pk, lock=True)
            history = load_history(connection, listed.pk)
            if session is None or history is None:
                continue
            try:
                if not trust:
                    _check_signed_part(signer, session, history.rows, history.seal)
                checked = Checked(session.key, sign_history(connection, signer, session, history.rows))
                sign_records(connection, signer, session, trust=trust)
            except HistoryTampered as error:
                checked = Checked(session.key, problem=error.message)
        yield checked


def tenants_of(db: Database, only: Json) -> list[str]:
    with db.connect() as connection:
        return sorted(connection.scalars(sa.select(sessions.c.tenant).filter_by(**only).distinct()))


def note_signing(db: Database, signer: Signer) -> None:
    """The first start with keys signs what was stored without them. Later ones leave unsigned data refused."""
    with db.connect() as connection:
        if connection.scalar(sa.select(installation.c.signing)) or not signer.enabled:
            return
    for _ in sign_sessions(db, signer, {}, trust=False):
        pass
    with db.connect() as connection:
        connection.execute(installation.update().values(signing=True))


def _check_signed_part(
    signer: Signer, session: SessionRow, rows: list[SignedMessage], seal: str | None
) -> None:
    """Verify a history as far as it is signed.

    A write without keys leaves unsigned messages at the end, and no seal.
    """
    name = session.signed_name
    if seal is None:
        signed = max((index + 1 for index, row in enumerate(rows) if row.signature), default=0)
        rows = rows[:signed]
        seal = signer.seal(name, rows[-1].position if rows else 0)
    signer.verify(name, rows, seal)


def _each_session(db: Database, only: Json) -> Iterator[SessionRow]:
    query, after = sessions.select().filter_by(**only).order_by(sessions.c.pk).limit(100), 0
    while True:
        with db.connect() as connection:
            batch = read_all(connection, SessionRow, query.where(sessions.c.pk > after))
        if not batch:
            return
        yield from batch
        after = batch[-1].pk
