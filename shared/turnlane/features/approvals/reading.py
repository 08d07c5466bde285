"""Reading and listing approvals."""

from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.ids import Scopes, SessionKey, check_session_id
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.db.functions import sql_function
from turnlane.db.paging import read_page
from turnlane.features.approvals.tables import approvals
from turnlane.features.approvals.types import ApprovalStatus, no_approval
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import has_key, owned_by
from turnlane.queue.tables import sessions

_AS_JSON = sa.select(sql_function.approval_json(sa.literal_column("approvals"), sessions.c.id)).join_from(
    approvals, sessions
)


class Reach(NamedTuple):
    """Which approvals a caller may see, and so decide."""

    owner: Scopes
    # For a browser token: only the approvals of this session that are the user's to decide.
    user_of: SessionKey | None = None

    def where(self) -> sa.ColumnElement[bool]:
        if self.user_of:
            return _of_session(self.user_of) & (approvals.c.decider == "user")
        return owned_by(self.owner, approvals)


def list_approvals(
    backend: Backend,
    reach: Reach,
    page: PageRequest,
    status: ApprovalStatus | None = None,
    session_id: str | None = None,
) -> Json:
    query = _AS_JSON.where(reach.where())
    if status is not None:
        query = query.where(approvals.c.status == status)
    if session_id is not None:
        query = query.where(owned_by(reach.owner), sessions.c.id == check_session_id(session_id))
    cursor = reach.where() & (approvals.c.id == page.after)
    large = [approvals.c.arguments, approvals.c.approved_arguments]
    return read_page(backend.db, query, page, [approvals.c.id], cursor, lambda row: row[0], large)


def pending_approvals(db: sa.Connection, session_pk: int) -> list[Json]:
    pending = _AS_JSON.where(approvals.c.session_pk == session_pk, approvals.c.status == "pending")
    return list(db.scalars(pending.order_by(approvals.c.id)))


def approved_but_not_made(db: sa.Connection, session_pk: int) -> list[Json]:
    not_made = sql_function.is_not_made(sa.literal_column("approvals"), type_=sa.Boolean)
    return list(
        db.scalars(_AS_JSON.where(approvals.c.session_pk == session_pk, not_made).order_by(approvals.c.id))
    )


def get_approval(backend: Backend, reach: Reach, approval_id: str) -> Json:
    with backend.db.connect() as db:
        return read_approval(db, reach, approval_id)


def read_approval(db: sa.Connection, reach: Reach, approval_id: str) -> Json:
    found: Json | None = db.scalar(_AS_JSON.where(reach.where(), approvals.c.id == approval_id))
    if found is None:
        raise no_approval()
    return found


def _of_session(key: SessionKey) -> sa.ColumnElement[bool]:
    return (
        approvals.c.session_pk
        == sa.select(sessions.c.pk).where(has_key(key)).correlate(None).scalar_subquery()
    )
