"""Slow work on a part of a turn's input, such as a download. It is a job, and the turn waits in its place."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.db.pool import call
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job
from turnlane.queue.sessions import SessionRow, find_session
from turnlane.queue.tables import sessions

# The retries are few and soon, because a customer is waiting.
_RETRY_SECONDS = (0.5, 2, 5)


@dataclass
class Fill:
    db: sa.Connection
    session: SessionRow
    parts: list[Json] = field(default_factory=list)


def placeholder(key: str) -> Json:
    return {"type": "text", "text": "[A file is on its way.]", "pending": key}


def await_part(db: sa.Connection, session_pk: int, kind: str, key: str, about: Json) -> None:
    """Queue the job that prepares a part of the turn that has just been submitted.

    The job gets `about` among its details.
    """
    call(db, "await_part", session_pk=session_pk, kind=kind, key=key, about=jsonio.dumps(about))


def try_later(backend: Backend, job: Job) -> bool:
    """Queue the job again and return True, or return False if it has been tried often enough."""
    if waits := _RETRY_SECONDS[job.details["failures"] :]:
        its = {"job_pk": job.pk, "fence": job.fence, "session_pk": job.session_pk, "key": job.key}
        backend.db.call("retry_part", **its, seconds=waits[0])
    return bool(waits)


@contextmanager
def filling(backend: Backend, job: Job, *, is_final: bool = False) -> Iterator[Fill | None]:
    """Open the transaction that ends the job. Set the `Fill`'s `parts` to what replaces the pending part.

    It gives None if the job is another worker's now, or its session is gone.
    """
    with backend.db.transaction() as db:
        taken = call(db, "take_job", pk=job.pk, fence=job.fence, wait=True)
        if not (session := taken and find_session(db, sessions.c.pk == job.session_pk)):
            yield None
            return
        yield (fill := Fill(db, session))
        parts = jsonio.dumps(jsonio.clean(fill.parts))
        is_due = call(db, "fill_part", session_pk=session.pk, key=job.key, parts=parts, is_final=is_final)
    if is_due:
        backend.wake(session.hash, session.pk)
