"""Which workers are alive, and the leases they hold."""

from typing import NamedTuple

import sqlalchemy as sa

from turnlane.db.columns import NOW
from turnlane.db.pool import Database
from turnlane.queue.tables import installation, workers

TAKES_WORK = (workers.c.alive_until > NOW) & ~workers.c.draining


class WorkerInfo(NamedTuple):
    worker: str
    host: str
    pid: int
    agents: list[str]
    slots: int
    lease: float
    # The version of each of `agents`, in the same order.
    versions: list[str] | None = None


class Overview(NamedTuple):
    # The workers that share the shards: alive and not draining.
    workers: list[str]
    # (session pk, fence) of each lease that the asking worker holds.
    leases: set[tuple[int, int]]
    overdue: bool
    # Whether some worker has missed a heartbeat.
    any_late: bool
    # The kinds of job and the periodic tasks that have work.
    due: list[str]


def heartbeat(db: Database, info: WorkerInfo, has_redis: bool = False) -> None:
    db.call("heartbeat", **info._asdict(), has_redis=has_redis)


def read_overview(db: Database, info: WorkerInfo, grace: float) -> Overview:
    found = db.call("worker_overview", worker=info.worker, agents=info.agents, grace=grace)
    leases = {(pk, fence) for pk, fence in found["leases"]}
    return Overview(found["workers"], leases, found["overdue"], found["any_late"], found["due"])


def start_draining(db: sa.Connection, worker: str) -> None:
    db.execute(workers.update().where(workers.c.id == worker).values(draining=True))


def retire_worker(db: Database, worker: str) -> None:
    db.call("retire_worker", worker=worker)


def late_workers(db: Database) -> list[str]:
    return list(db.call("late_workers"))


def retire_if_late(db: Database, worker: str) -> bool:
    return bool(db.call("retire_if_late", worker=worker))


def host_has_live_worker(db: sa.Connection, host: str) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(workers.c.host == host, workers.c.alive_until > NOW))))


def served_versions(db: sa.Connection) -> dict[str, list[str]]:
    """For each agent that a live worker has, its versions."""
    found: dict[str, set[str]] = {}
    live = sa.select(workers.c.agents, workers.c.versions).where(TAKES_WORK)
    for agents, versions in db.execute(live):
        for index, agent in enumerate(agents):
            found.setdefault(agent, set()).update((versions or [])[index : index + 1])
    return {agent: sorted(versions) for agent, versions in found.items()}


def shard_count(db: sa.Connection) -> int:
    return int(db.execute(sa.select(installation.c.shards)).scalar_one())


def book_request(
    db: Database, agent: str, per_minute: float, patience: float, newcomer: bool
) -> tuple[bool, float]:
    """Whether a model request was booked, and the seconds until it may be sent or asked for again."""
    booking = db.call("book_request", agent=agent, gap=60 / per_minute, patience=patience, newcomer=newcomer)
    return booking["booked"], booking["wait"]
