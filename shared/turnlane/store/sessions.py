"""Reading, listing, creating and changing sessions."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.errors import Conflict, NotFound
from turnlane.core.ids import Owner, SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.times import iso
from turnlane.store.paging import PageRequest, read_page
from turnlane.store.tables import NOW, sessions

SessionRow = sa.Row[Any]


@dataclass(frozen=True)
class SessionFilter:
    agent: str | None = None
    metadata: Json | None = None
    id_prefix: str | None = None
    id_contains: str | None = None
    created_after: datetime | None = None
    created_before: datetime | None = None
    updated_after: datetime | None = None
    updated_before: datetime | None = None
    sort: Literal["created_at", "updated_at"] = "created_at"


def owned_by(owner: Owner) -> sa.ColumnElement[bool]:
    return (sessions.c.tenant == owner.tenant) & (sessions.c.scope == owner.scope)


def has_key(key: SessionKey) -> sa.ColumnElement[bool]:
    return owned_by(key.owner) & (sessions.c.id == key.id)


def key_of(session: SessionRow) -> SessionKey:
    return SessionKey(session.tenant, session.scope, session.id)


def no_session() -> NotFound:
    return NotFound("There is no such session in this scope.", code="session_not_found")


def find_session(
    db: sa.Connection, where: sa.ColumnElement[bool], *, lock: bool = False
) -> SessionRow | None:
    query = sessions.select().where(where)
    return db.execute(query.with_for_update(key_share=True) if lock else query).first()


def get_session(db: sa.Connection, key: SessionKey, *, lock: bool = False) -> SessionRow:
    session = find_session(db, has_key(key), lock=lock)
    if session is None:
        raise no_session()
    return session


def create_session(db: sa.Connection, key: SessionKey, **columns: object) -> SessionRow | None:
    """None if the session exists already."""
    values = {**key._asdict(), "hash": key.stable_hash(), **columns}
    return db.execute(insert(sessions).values(values).on_conflict_do_nothing().returning(sessions)).first()


def lock_or_create_session(db: sa.Connection, key: SessionKey) -> SessionRow:
    while True:
        if session := find_session(db, has_key(key), lock=True) or create_session(db, key):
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
    return db.execute(
        sessions.update().where(sessions.c.pk == session.pk).values(values).returning(sessions)
    ).one()


def list_sessions(db: sa.Connection, owner: Owner, wanted: SessionFilter, page: PageRequest) -> Json:
    query = sessions.select().where(owned_by(owner), ~sessions.c.hidden)
    if wanted.agent is not None:
        query = query.where(sessions.c.agent == wanted.agent)
    if wanted.metadata:
        # The first condition lets PostgreSQL use the partial index.
        query = query.where(sa.text("metadata <> '{}'"), sessions.c.metadata.contains(wanted.metadata))
    if wanted.id_prefix:
        query = query.where(
            sessions.c.id >= wanted.id_prefix, sessions.c.id <= wanted.id_prefix + "\U0010ffff"
        )
    if wanted.id_contains:
        query = query.where(sessions.c.id.icontains(wanted.id_contains, autoescape=True))
    for column, after, before in (
        (sessions.c.created_at, wanted.created_after, wanted.created_before),
        (sessions.c.updated_at, wanted.updated_after, wanted.updated_before),
    ):
        if after is not None:
            query = query.where(column >= after)
        if before is not None:
            query = query.where(column < before)
    cursor = owned_by(owner) & (sessions.c.id == page.after)
    sort_by = [sessions.c[wanted.sort], sessions.c.pk]
    return read_page(db, query, page, sort_by=sort_by, cursor=cursor, to_json=session_json)


def session_json(session: SessionRow) -> Json:
    return {
        "id": session.id,
        "object": "session",
        "tenant": session.tenant,
        "scope": session.scope,
        "agent": session.agent,
        "instructions": session.instructions,
        "state": session.state,
        "metadata": session.metadata,
        "paused": session.paused,
        "busy": session.ready_at is not None,
        "turn_count": session.last_seq,
        "expire_after_seconds": session.expire_after_seconds,
        "expires_at": iso(session.expires_at),
        "forked_from": session.forked_from,
        "created_at": iso(session.created_at),
        "updated_at": iso(session.updated_at),
    }
