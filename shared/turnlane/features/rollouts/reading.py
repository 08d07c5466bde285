"""A rollout with its arms side by side, in all and over time."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import NotFound
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.db.functions import sql_function
from turnlane.db.paging import read_page
from turnlane.db.pool import call
from turnlane.features.rollouts.estimates import MEASURES, as_arm, compare
from turnlane.features.rollouts.tables import AMOUNTS, COUNTS, arm_totals, rollouts
from turnlane.features.rollouts.types import Arm, Rollout, RolloutSample, RolloutSamples
from turnlane.queue.backend import Backend

_MAX_SAMPLES = 60
_own = arm_totals.c
_sum = sa.func.sum
_SUMS = [
    _own.is_candidate,
    *(sa.cast(_sum(_own[name]), sa.BigInteger).label(name) for name in COUNTS),
    *(sa.cast(_sum(_own[name]), sa.Double).label(name) for name in AMOUNTS),
    sql_function.share_interval(_sum(_own.failed), _sum(_own.turns)).label("failure_interval"),
    sql_function.share_interval(_sum(_own.down), _sum(_own.up + _own.down)).label("down_interval"),
]


def read_rollout(backend: Backend, tenant: str, agent: str) -> Rollout:
    with backend.db.connect() as db:
        call(db, "roll_up_arms")
        return _with_arms(db, _find(db, tenant, agent))


def list_rollouts(backend: Backend, tenant: str, page: PageRequest) -> Json:
    own = rollouts.c.tenant == tenant
    cursor = own & (rollouts.c.agent == page.after)
    found = read_page(
        backend.db,
        rollouts.select().where(own),
        page,
        [rollouts.c.agent],
        cursor,
        lambda row: {"id": row.agent, "row": row},
    )
    with backend.db.connect() as db:
        call(db, "roll_up_arms")
        return found | {
            "data": [_with_arms(db, item["row"]).model_dump(mode="json") for item in found["data"]]
        }


def rollout_samples(backend: Backend, tenant: str, agent: str) -> RolloutSamples:
    """A rollout's arms over time, from its start to its stop or to now, in equal spans of whole minutes."""
    with backend.db.connect() as db:
        call(db, "roll_up_arms")
        row = _find(db, tenant, agent)
        start = row.created_at.astimezone(UTC).replace(second=0, microsecond=0)
        seconds = max(((row.stopped_at or datetime.now(UTC)) - start).total_seconds(), 1)
        step = 60 * math.ceil(seconds / 60 / _MAX_SAMPLES)
        count = math.ceil(seconds / step)
        # Turns that were running at the stop end after it.
        place = sa.func.least(sa.func.floor(sa.extract("epoch", _own.at - start) / step), count - 1).label(
            "place"
        )
        query = sa.select(place, *_SUMS).where(_own.rollout_pk == row.pk)
        sums = db.execute(query.group_by(sa.literal_column("place"), _own.is_candidate)).all()
    data = [
        RolloutSample(
            at=start + timedelta(seconds=step * index),
            arms=_arms(row, [one for one in sums if one.place == index]),
        )
        for index in range(count)
    ]
    return RolloutSamples(seconds_per_sample=step, data=data)


def _find(db: sa.Connection, tenant: str, agent: str) -> sa.Row[Any]:
    row = db.execute(rollouts.select().filter_by(tenant=tenant, agent=agent)).first()
    if row is None:
        raise NotFound("This agent has no rollout.", code="rollout_not_found")
    return row


def _with_arms(db: sa.Connection, row: sa.Row[Any]) -> Rollout:
    sums = db.execute(sa.select(*_SUMS).where(_own.rollout_pk == row.pk).group_by(_own.is_candidate))
    arms = _arms(row, list(sums))
    return Rollout(
        **{name: value for name, value in row._asdict().items() if name in Rollout.model_fields},
        id=row.agent,
        to=row.candidate,
        status="stopped" if row.stopped_at else "running",
        arms=arms,
        comparison={name: compare(*(getattr(arm, name) for arm in arms)) for name in MEASURES},
    )


def _arms(row: sa.Row[Any], sums: list[Any]) -> list[Arm]:
    by_arm = {one.is_candidate: one for one in sums}
    return [
        as_arm("control", row.agent, by_arm.get(False)),
        as_arm("candidate", row.candidate, by_arm.get(True)),
    ]
