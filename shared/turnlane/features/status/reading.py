"""What the installation is doing: workers, backlog, totals and recent samples."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from turnlane.core.ids import Scopes, shard_owner
from turnlane.core.jsonio import Json
from turnlane.core.sent import iso
from turnlane.core.turn import TurnStatus
from turnlane.db.columns import NOW
from turnlane.db.pool import Database, call
from turnlane.db.rows import delete_older
from turnlane.features.callbacks.deliveries import count_pending
from turnlane.features.status.tables import samples, turn_totals
from turnlane.queue.backend import Backend
from turnlane.queue.periodic import list_tasks
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions, turns, workers
from turnlane.queue.workers import TAKES_WORK, shard_count

# Twice for each ten-second sample, so that none is missed.
SAMPLING_SECONDS = 5
DURATION_BUCKETS = [0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0]


def backlog(db: sa.Connection, owner: Scopes | None = None) -> Json:
    """Count the unfinished turns. `ready_sessions` are those that wait only for a slot."""
    live = sessions.c.priority == 0
    unfinished = (
        sa.select(turns.c.status, turns.c.seq, turns.c.created_at)
        .where(turns.c.session_pk == sessions.c.pk, turns.c.seq >= sessions.c.head_seq)
        # The offset keeps this a probe for each busy session, never a scan of all turns.
        .offset(0)
        .lateral()
    )
    queued = unfinished.c.status == TurnStatus.QUEUED
    ready = live & (unfinished.c.seq == sessions.c.head_seq) & (sessions.c.ready_at <= NOW)
    oldest = sa.func.min(unfinished.c.created_at).filter(live & queued)
    query = sa.select(
        sa.func.count().filter(live & queued).label("queued"),
        sa.func.count().filter(unfinished.c.status == TurnStatus.RUNNING).label("running"),
        sa.func.count().filter(ready).label("ready_sessions"),
        sa.func.count().filter(~live & queued).label("replay_queued"),
        sa.cast(sa.extract("epoch", NOW - oldest), sa.Double).label("oldest_seconds"),
    ).select_from(sessions.join(unfinished, sa.true()))
    query = query.where(sessions.c.ready_at.is_not(None), owned_by(owner) if owner else sa.true())
    return dict(db.execute(query).mappings().one())


def installation_status(db: sa.Connection) -> Json:
    shards = shard_count(db)
    leased = sa.select(sessions.c.worker, sa.func.count()).where(sessions.c.worker.is_not(None))
    busy = {row[0]: row[1] for row in db.execute(leased.group_by(sessions.c.worker))}
    live = db.execute(
        workers.select().where(workers.c.alive_until > NOW).order_by(workers.c.started_at)
    ).all()
    owners = [shard_owner(shard, (row.id for row in live if not row.draining)) for shard in range(shards)]
    return {
        "shards": shards,
        "workers": [
            {
                "id": row.id,
                "number": row.number,
                "host": row.host,
                "pid": row.pid,
                "agents": row.agents,
                "slots": row.slots,
                "busy_slots": busy.get(row.id, 0),
                "draining": row.draining,
                "shards": [shard for shard, owner in enumerate(owners) if owner == row.id],
                "started_at": iso(row.started_at),
            }
            for row in live
        ],
        "backlog": backlog(db),
        "pending_deliveries": count_pending(db),
        "periodic_tasks": list_tasks(db),
    }


def roll_up(db: sa.Connection) -> None:
    call(db, "roll_up", buckets=DURATION_BUCKETS)


def sample_backlog(db: sa.Connection) -> None:
    call(db, "sample_backlog")


def take_samples(backend: Backend) -> None:
    with backend.db.connect() as db:
        roll_up(db)
        sample_backlog(db)


def forget_dead_workers(backend: Backend) -> bool:
    return delete_older(backend.db, workers.c.alive_until, timedelta(minutes=10))


def sample_if_no_worker(database: Database) -> None:
    """Sample the backlog from a web process if no worker is there to do it, which is when a backlog grows fastest."""
    with database.connect() as db:
        if not db.scalar(sa.select(sa.exists().where(TAKES_WORK))):
            sample_backlog(db)


def totals(db: sa.Connection) -> Sequence[sa.Row[Any]]:
    roll_up(db)
    return db.execute(turn_totals.select()).all()


def recent_samples(db: sa.Connection, period: timedelta) -> list[Json]:
    """The samples of the period, oldest first. The last one is of the ten seconds that are still going on."""
    roll_up(db)
    sample_backlog(db)
    rows = db.execute(samples.select().where(samples.c.at > sa.func.now() - period).order_by(samples.c.at))
    return [
        {
            "at": iso(row.at),
            "turns": row.turns,
            "failed": row.failed,
            "backlog": row.backlog,
            "mean_wait_seconds": row.wait_seconds / row.turns if row.turns else None,
            "mean_seconds": row.seconds / row.turns if row.turns else None,
            "max_seconds": row.max_seconds if row.turns else None,
        }
        for row in rows
    ]
