"""Finding, locking and creating a session's row."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.errors import NotFound
from turnlane.core.ids import AllScopes, Scopes, SessionKey
from turnlane.core.jsonio import Json
from turnlane.db.rows import read_first
from turnlane.queue.tables import sessions


class SessionRow(NamedTuple):
    pk: int
    tenant: str
    scope: str
    id: str
    hash: int
    agent: str | None
    past_agents: list[str] | None
    instructions: str | None
    state: Json
    metadata: Json
    window_state: Json | None
    paused: bool
    hidden: bool
    forked_from: Json | None
    expire_after_seconds: float | None
    expires_at: datetime | None
    last_position: int
    seal: str | None
    last_seq: int
    head_seq: int
    ready_at: datetime | None
    fence: int
    worker: str | None
    created_at: datetime
    updated_at: datetime

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.tenant, self.scope, self.id)

    @property
    def signed_name(self) -> str:
        return self.key.signed_name(self.pk)


def owned_by(owner: Scopes, table: sa.Table = sessions) -> sa.ColumnElement[bool]:
    if isinstance(owner, AllScopes):
        return table.c.tenant == owner.tenant
    return (table.c.tenant == owner.tenant) & (table.c.scope == owner.scope)


def has_key(key: SessionKey) -> sa.ColumnElement[bool]:
    return owned_by(key.owner) & (sessions.c.id == key.id)


def no_session() -> NotFound:
    return NotFound("There is no such session in this scope.", code="session_not_found")


def find_session(
    db: sa.Connection, where: sa.ColumnElement[bool], *, lock: bool = False
) -> SessionRow | None:
    query = sessions.select().where(where)
    return read_first(db, SessionRow, query.with_for_update(key_share=True) if lock else query)


def get_session(db: sa.Connection, key: SessionKey, *, lock: bool = False) -> SessionRow:
    session = find_session(db, has_key(key), lock=lock)
    if session is None:
        raise no_session()
    return session


def create_session(db: sa.Connection, key: SessionKey, **columns: object) -> SessionRow | None:
    """Insert the session and return it, or return None if it exists."""
    values = {**key._asdict(), "hash": key.stable_hash(), **columns}
    return read_first(
        db, SessionRow, insert(sessions).values(values).on_conflict_do_nothing().returning(sessions)
    )


def lock_or_create_session(db: sa.Connection, key: SessionKey) -> SessionRow:
    while True:
        if session := find_session(db, has_key(key), lock=True) or create_session(db, key):
            return session
