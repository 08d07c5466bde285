"""When each periodic task last succeeded and failed, on any worker."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.jsonio import Json
from turnlane.core.sent import iso
from turnlane.queue.tables import periodic_tasks


def report_tasks(db: sa.Connection, reports: Sequence[Json]) -> None:
    """Store one worker's rows, unless another's are newer. Every worker gives them in the same order."""
    rows = insert(periodic_tasks).values(list(reports))
    old, new = periodic_tasks.c, rows.excluded
    newest = {name: sa.func.greatest(old[name], new[name]) for name in ("succeeded_at", "failed_at")}
    error = sa.case((new.failed_at == newest["failed_at"], new.error), else_=old.error)
    db.execute(rows.on_conflict_do_update(index_elements=["name"], set_={**newest, "error": error}))


def list_tasks(db: sa.Connection) -> list[Json]:
    return [
        {"name": name, "succeeded_at": iso(succeeded_at), "failed_at": iso(failed_at), "error": error}
        for name, succeeded_at, failed_at, error in db.execute(periodic_tasks.select().order_by("name"))
    ]
