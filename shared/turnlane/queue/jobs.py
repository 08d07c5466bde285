"""Jobs: work for a session that is due at a time, and that one worker at a time does, under a lease."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.db.pool import Database, call
from turnlane.queue.sessions import SessionRow, find_session
from turnlane.queue.tables import sessions


@dataclass(eq=False, kw_only=True)
class Job:
    pk: int
    fence: int
    session_pk: int
    key: str
    tenant: str
    target: int
    # What its kind's `details` function gave when it was claimed. It may hold users' text.
    details: Any = field(repr=False)
    # By this machine's clock, and never later than PostgreSQL has it.
    lease_until: float

    def holds_lease(self) -> bool:
        return time.monotonic() < self.lease_until


def put_job(db: sa.Connection, session_pk: int, kind: str, key: str, due_at: datetime) -> None:
    """Add the job to a locked session, or move the one that has this key."""
    call(db, "put_job", session_pk=session_pk, kind=kind, key=key, due_at=due_at)


def drop_job(db: sa.Connection, session_pk: int, kind: str, key: str) -> None:
    call(db, "drop_job", session_pk=session_pk, kind=kind, key=key)


def take_job(db: sa.Connection, job: Job) -> SessionRow | None:
    """Lock the job's session and end the job, in the transaction that does its work. None if it must not be done."""
    taken = call(db, "take_job", pk=job.pk, fence=job.fence)
    return find_session(db, sessions.c.pk == job.session_pk) if taken else None


def claim_jobs(
    db: Database,
    kind: str,
    *,
    limit: int,
    each: int,
    busy: Mapping[int, int],
    full_tenants: list[str],
    lease: float,
) -> list[Job]:
    until = time.monotonic() + lease
    rows = db.call(
        "claim_jobs",
        kind=kind,
        limit=limit,
        each=each,
        busy=jsonio.dumps(busy),
        full_tenants=full_tenants,
        lease=lease,
    )
    return [Job(**row, lease_until=until) for row in rows]


def renew_jobs(db: Database, jobs: Iterable[Job], lease: float) -> None:
    """Extend the leases that are still held. A lease of 0 releases them."""
    until, by_pk = time.monotonic() + lease, {job.pk: job for job in sorted(jobs, key=lambda job: job.fence)}
    leases = jsonio.dumps([{"pk": job.pk, "fence": job.fence} for job in by_pk.values()])
    for pk in db.call("renew_jobs", leases=leases, lease=lease):
        by_pk[pk].lease_until = until
