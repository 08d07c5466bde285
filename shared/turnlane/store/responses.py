"""Responses, and the hidden sessions that hold those with no conversation.

A chain is a hidden session whose responses each follow the one before. A branch is a hidden fork. Its
`source_pk` is the root: the conversation or chain that it first came from, and with which it is erased.
"""

from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import NotFound
from turnlane.core.ids import Owner
from turnlane.core.turn_options import TurnOptions
from turnlane.store.sessions import SessionRow, find_session, owned_by
from turnlane.store.tables import NOW, sessions, turns
from turnlane.store.turns import TURN_JSON, Turn


class StoredResponse(NamedTuple):
    turn: Turn
    options: TurnOptions


def no_response() -> NotFound:
    return NotFound("There is no such response in this scope.", code="response_not_found")


def get_response(db: sa.Connection, owner: Owner, turn_id: str) -> StoredResponse:
    query = sa.select(turns.c.status, TURN_JSON.label("text"), turns.c.options)
    row = db.execute(
        query.select_from(turns.join(sessions)).where(turns.c.id == turn_id, owned_by(owner))
    ).first()
    if row is None or "response" not in (row.options or {}):
        raise no_response()
    return StoredResponse(Turn(turn_id, row.status, row.text), row.options)


def lock_root(db: sa.Connection, owner: Owner, turn_id: str) -> SessionRow:
    """Whoever branches or deletes locks the root first, so no branch copies text that is being deleted."""
    own = sessions.alias("own")
    root_pk = (
        sa.select(sa.func.coalesce(own.c.source_pk, own.c.pk))
        .select_from(turns.join(own, own.c.pk == turns.c.session_pk))
        .where(turns.c.id == turn_id)
        .scalar_subquery()
    )
    root = find_session(db, (sessions.c.pk == root_pk) & owned_by(owner), lock=True)
    if root is None:
        raise no_response()
    return root


def tie_to_root(db: sa.Connection, branch: SessionRow, root: SessionRow) -> None:
    db.execute(sessions.update().where(sessions.c.pk == branch.pk).values(source_pk=root.pk))


def postpone_expiry(db: sa.Connection, root: SessionRow) -> None:
    """An idle root that expired would take along a branch that is in use."""
    if root.expire_after_seconds:
        later = NOW + timedelta(seconds=root.expire_after_seconds)
        db.execute(sessions.update().where(sessions.c.pk == root.pk).values(expires_at=later))


def drop_if_unused(db: sa.Connection, session: SessionRow) -> None:
    """Erase a locked hidden session that has no response left and no branch, since nothing can reach it."""
    branches = sessions.alias("branches")
    db.execute(
        sessions.delete().where(
            sessions.c.pk == session.pk,
            sessions.c.hidden,
            sessions.c.ready_at.is_(None),
            ~sa.exists().where(turns.c.session_pk == session.pk, turns.c.options.is_not(None)),
            ~sa.exists().where(branches.c.source_pk == session.pk),
        )
    )
