"""Listing sessions. The index only says where to look, so apart from `q` a list never lags behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from turnlane.core.ids import AllScopes, Scopes
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.db.columns import Time
from turnlane.db.functions import sql_function
from turnlane.db.paging import in_order, page_of, start_of
from turnlane.db.rows import typed
from turnlane.features.search.excerpts import find_excerpts
from turnlane.features.search.matching import Match, match_id, match_text
from turnlane.features.search.tables import catalog, index_progress
from turnlane.features.search.words import parse_search
from turnlane.features.sessions.listed import is_listed
from turnlane.features.sessions.reading import session_json
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow, owned_by
from turnlane.queue.tables import sessions

# A word that is in fewer rows of the index than this is rare.
_RARE = 5000
# How many sessions are tried for a common word, for each that the page needs.
_TRIED = 30
# The best plan depends on the tenant and the words, and is never a scan.
_PLANNING = sa.text(
    "SELECT set_config('plan_cache_mode', 'force_custom_plan', true),"
    " set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
)

Where = sa.ColumnElement[bool]
Places = Sequence[Any]


@dataclass(frozen=True)
class SessionFilter:
    q: str | None = None
    agent: str | None = None
    metadata: Json | None = None
    id_prefix: str | None = None
    id_contains: str | None = None
    created_after: datetime | None = None
    created_before: datetime | None = None
    updated_after: datetime | None = None
    updated_before: datetime | None = None
    include_responses: bool = False
    sort: Literal["created_at", "updated_at"] = "created_at"

    def on_fields(self) -> list[Where]:
        where = [is_listed(self.include_responses)]
        if self.metadata:
            # The first condition lets PostgreSQL use the partial index.
            where += [sessions.c.metadata != sa.text("'{}'"), sessions.c.metadata.contains(self.metadata)]
        if self.id_prefix:
            where += [sessions.c.id >= self.id_prefix, sessions.c.id <= self.id_prefix + "\U0010ffff"]
        if self.id_contains:
            where.append(sessions.c.id.icontains(self.id_contains, autoescape=True))
        return where

    def on_copied(self, table: sa.Table) -> list[Where]:
        """On the fields that the catalog has too."""
        where = [] if self.agent is None else [table.c.agent == self.agent]
        for column, after, before in (
            (table.c.created_at, self.created_after, self.created_before),
            (table.c.updated_at, self.updated_after, self.updated_before),
        ):
            if after is not None:
                where.append(column >= after)
            if before is not None:
                where.append(column < before)
        return where


def list_sessions(backend: Backend, scopes: Scopes, wanted: SessionFilter, page: PageRequest) -> Json:
    phrases = parse_search(wanted.q) if wanted.q and wanted.q.strip() else None
    with backend.db.transaction(snapshot=True) as db:
        db.execute(_PLANNING)
        finder, excerpts = _Finder(db, scopes, wanted, page), {}
        if phrases:
            match = match_text(scopes, phrases)
            places = finder.matching(match)
            excerpts = find_excerpts(db, match, phrases, [pk for _, pk in places[: page.limit]])
        elif wanted.id_contains:
            places = finder.matching(match_id(scopes, wanted.id_contains), or_unindexed=True)
        else:
            places = db.execute(finder.first(page.limit + 1)).all()
        found = _read(db, places, wanted.sort, page, excerpts)
    if isinstance(scopes, AllScopes) and found["has_more"]:
        # An id does not name one session among several scopes, and clients page by `last_id`.
        found["last_id"] = found["next_cursor"]
    return found


class _Finder:
    """Finds the places of a page's sessions, and of one more. A place is the time sorted by, and the pk."""

    def __init__(self, db: sa.Connection, scopes: Scopes, wanted: SessionFilter, page: PageRequest) -> None:
        self._db, self._scopes, self._wanted, self._page = db, scopes, wanted, page
        self._place = [sessions.c[wanted.sort], sessions.c.pk]
        self._start = start_of(db, page, self._place, owned_by(scopes) & (sessions.c.id == page.after))
        self._walked_pk = db.scalar(sa.select(index_progress.c.walked_pk))
        self._changed = sa.select(sql_function.changed_sessions(scopes.tenant))

    def first(self, count: int) -> sa.Select[Any]:
        scopes, wanted = self._scopes, self._wanted
        if not (isinstance(scopes, AllScopes) or wanted.include_responses):
            return self._of_sessions(count)
        # The indexes of `sessions` are in order only within a scope, and leave hidden sessions out.
        place = [catalog.c[wanted.sort], catalog.c.session_pk]
        current = (
            sa.select(*place)
            .join_from(catalog, sessions)
            .where(
                catalog.c.tenant == scopes.tenant,
                catalog.c.session_pk <= self._walked_pk,
                catalog.c.session_pk.not_in(self._changed),
                owned_by(scopes),
                *wanted.on_fields(),
                *wanted.on_copied(catalog),
            )
        )
        current = in_order(current, place, self._page.order, self._start).limit(count)
        return self._merged(count, current, *self._unindexed(count))

    def matching(self, match: Match, or_unindexed: bool = False) -> Places:
        """Find the places of the first sessions that match.

        A common word is soonest found by trying sessions in order, and a rare one by the index.
        """
        count = self._page.limit + 1
        pks = self._db.scalar(sa.select(sa.func.array(match.rows().limit(_RARE).scalar_subquery()))) or []
        holders = sa.select(sa.func.unnest(sa.literal(list(set(pks)), ARRAY(sa.BigInteger))))
        if len(pks) == _RARE:
            nearest = self.first(count * _TRIED).subquery()
            tried = in_order(sa.select(nearest), list(nearest.c), self._page.order, None)
            if not or_unindexed:
                tried = tried.where(match.is_in(nearest.c[1]))
            if len(places := self._db.execute(tried.limit(count)).all()) == count:
                return places
            holders = sa.select(match.rows().subquery()).distinct()
        found = [
            self._of_sessions(count, _is_among(holders)),
            *(self._unindexed(count) if or_unindexed else ()),
        ]
        return self._db.execute(self._merged(count, *found)).all()

    def _unindexed(self, count: int) -> list[sa.Select[Any]]:
        return [
            self._of_sessions(count, where)
            for where in (_is_among(self._changed), sessions.c.pk > self._walked_pk)
        ]

    def _of_sessions(self, count: int, *where: Where) -> sa.Select[Any]:
        wanted = (owned_by(self._scopes), *self._wanted.on_fields(), *self._wanted.on_copied(sessions))
        query = sa.select(*self._place).where(*wanted, *where)
        return in_order(query, self._place, self._page.order, self._start).limit(count)

    def _merged(self, count: int, *queries: sa.Select[Any]) -> sa.Select[Any]:
        every = sa.union(*queries).subquery()
        return in_order(sa.select(every), list(every.c), self._page.order, None).limit(count)


def _is_among(pks: sa.Select[Any]) -> Where:
    """Whether a session is one of these.

    They are given as an array, which makes PostgreSQL look each one up instead of walking through all sessions.
    """
    return sessions.c.pk == sa.any_(sa.func.array(pks.scalar_subquery()))


def _read(
    db: sa.Connection, places: Places, sort: str, page: PageRequest, excerpts: dict[int, list[Json]]
) -> Json:
    def to_json(row: sa.Row[Any]) -> Json:
        return session_json(typed(SessionRow, row)) | ({"matches": excerpts[row.pk]} if excerpts else {})

    times = sa.literal([time for time, _ in places], ARRAY(Time))
    pks = sa.literal([pk for _, pk in places], ARRAY(sa.BigInteger))
    columns = sa.column(sort, Time), sa.column("pk", sa.BigInteger)
    found = sa.func.unnest(times, pks).table_valued(*columns).render_derived()
    query = in_order(
        sessions.select().join(found, found.c.pk == sessions.c.pk), list(found.c), page.order, None
    )
    return page_of(db, query, page.limit, list(found.c), to_json, [sessions.c.state, sessions.c.instructions])
