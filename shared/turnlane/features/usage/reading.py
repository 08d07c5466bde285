"""Reading the totals."""

import base64
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.pages import PageRequest, as_list
from turnlane.db.pool import call
from turnlane.features.usage.tables import COUNTS, usage_totals
from turnlane.features.usage.types import GROUPS, Group

_own = usage_totals.c
# Constants are literal, or PostgreSQL would not see that SELECT and GROUP BY name the same thing.
_GROUPS: dict[Group, sa.ColumnElement[Any]] = {
    "agent": _own.agent,
    "version": sa.literal_column("coalesce(version, '')"),
    "model": sa.literal_column("coalesce(model, '')"),
    "day": sa.literal_column("CAST(CAST(at AT TIME ZONE 'UTC' AS date) AS text) COLLATE \"C\""),
    "scope": _own.scope,
    "tenant": _own.tenant,
    "source": sa.literal_column("CASE WHEN replay THEN 'replay' ELSE 'live' END"),
}
_SUMS = [
    *(sa.cast(sa.func.coalesce(sa.func.sum(_own[name]), 0), sa.BigInteger).label(name) for name in COUNTS),
    sa.cast(sa.func.coalesce(sa.func.sum(_own.cost), 0), sa.Double).label("cost"),
]


def roll_up_usage(db: sa.Connection) -> None:
    call(db, "roll_up_usage")


def usage_page(
    db: sa.Connection,
    owner: Owner,
    groups: Sequence[Group],
    since: datetime | None,
    until: datetime | None,
    page: PageRequest,
) -> Json:
    """Usage of the owner's scope if it has one, or else its tenant. Grouping by tenant covers all tenants."""
    roll_up_usage(db)
    by_time = since or until or "day" in groups
    grain = "scope" if owner.scope or "scope" in groups else "hour" if by_time else "month"
    keys = [_GROUPS[name] for name in groups]
    query = sa.select(*(key.label(name) for name, key in zip(groups, keys, strict=True)), *_SUMS)
    query = query.where(_own.grain == grain).group_by(*keys)
    if "tenant" not in groups:
        query = query.where(_own.tenant == owner.tenant)
    if owner.scope or grain != "scope":
        query = query.where(_own.scope == owner.scope)
    # Every hour that the period touches counts whole.
    if since:
        query = query.where(_own.at > since - timedelta(hours=1))
    if until:
        query = query.where(_own.at < until)
    if page.after:
        place, after = sa.tuple_(*keys), sa.tuple_(*_read_id(page.after, len(keys)))
        query = query.where((place > after if page.order == "asc" else place < after) if keys else sa.false())
    ordered = query.order_by(*(key if page.order == "asc" else key.desc() for key in keys))
    rows = db.execute(ordered.limit(page.limit + 1)).mappings().all()
    return as_list([_shown(dict(row), groups) for row in rows[: page.limit]], has_more=len(rows) > page.limit)


def usage_ever(db: sa.Connection) -> Sequence[sa.Row[Any]]:
    """All usage of the whole installation, for its metrics."""
    roll_up_usage(db)
    groups = (_own.tenant, _own.agent, _own.model, _own.status)
    return db.execute(sa.select(*groups, *_SUMS).where(_own.grain == "month").group_by(*groups)).all()


def _shown(row: Json, groups: Sequence[Group]) -> Json:
    place = base64.urlsafe_b64encode(json.dumps([row[name] for name in groups]).encode()).decode()
    shown: Json = {"id": f"usage_{place}", "object": "usage", **{str(name): None for name in GROUPS}, **row}
    if row["model_calls"] and row["unpriced_calls"] == row["model_calls"]:
        shown["cost"] = None
    return shown | {name: shown[name] or None for name in ("version", "model")}


def _read_id(row_id: str, length: int) -> list[str]:
    try:
        place = json.loads(base64.urlsafe_b64decode(row_id.removeprefix("usage_")))
    except (ValueError, RecursionError):
        place = None
    if not (
        isinstance(place, list) and len(place) == length and all(isinstance(part, str) for part in place)
    ):
        raise InvalidRequest("after should be the last_id of a page with the same group_by.", param="after")
    return [clean_text(part) for part in place]
