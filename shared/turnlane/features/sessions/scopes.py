"""Listing a tenant's scopes. A scope has no row: it exists while it holds a session, or a feature's data."""

from typing import Any

import sqlalchemy as sa

from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest, as_list
from turnlane.db.cursors import read_cursor, write_cursor
from turnlane.features.installed import scope_tables
from turnlane.features.sessions.types import Scope
from turnlane.queue.backend import Backend
from turnlane.queue.tables import sessions

_SORT_BY = [sessions.c.scope]


def list_scopes(backend: Backend, tenant: str, prefix: str, page: PageRequest) -> Json:
    """List a tenant's scopes by name. Each scope costs a few probes of an index, however many sessions it has."""
    descending = page.order == "desc"

    def next_after(name: object) -> sa.ColumnElement[Any]:
        nearest = []
        for table in (sessions, *scope_tables()):
            scope = table.c.scope
            query = sa.select(scope).where(
                table.c.tenant == tenant, scope >= prefix, scope <= prefix + "\U0010ffff"
            )
            if name is not None:
                query = query.where(scope < name if descending else scope > name)
            query = query.order_by(scope.desc() if descending else scope).limit(1)
            nearest.append(query.correlate_except(table).scalar_subquery())
        return sa.func.greatest(*nearest) if descending else sa.func.least(*nearest)

    after = page.after and (read_cursor(_SORT_BY, page.after) or [page.after])[0]
    walk = sa.select(next_after(after).label("scope")).cte(recursive=True)
    walk = walk.union_all(sa.select(next_after(walk.c.scope)).where(walk.c.scope.is_not(None)))
    last_active = sa.select(sa.func.max(sessions.c.updated_at)).where(
        sessions.c.tenant == tenant, sessions.c.scope == walk.c.scope, ~sessions.c.hidden
    )
    query = sa.select(walk.c.scope, last_active.scalar_subquery()).where(walk.c.scope.is_not(None))
    with backend.db.connect() as db:
        rows = db.execute(query.limit(page.limit + 1)).all()
    shown = [Scope(id=name, scope=name, updated_at=time).model_dump(mode="json") for name, time in rows]
    has_more = len(rows) > page.limit
    cursor = write_cursor(_SORT_BY, [rows[-2].scope]) if has_more else None
    return as_list(shown[: page.limit], has_more, cursor)
