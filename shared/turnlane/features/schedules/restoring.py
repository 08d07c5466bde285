"""A session's schedules after an import."""

from datetime import UTC, datetime

import sqlalchemy as sa

from turnlane.features.description import Restored
from turnlane.features.schedules.tables import schedules
from turnlane.features.schedules.types import next_time
from turnlane.queue.jobs import put_job


def restore_schedules(db: sa.Connection, new: Restored) -> None:
    """Give an imported session's schedules their jobs again, or drop them.

    One whose time has come since the export may have fired, so that time is passed over.
    """
    own, now = schedules.c.session_pk == new.session.pk, datetime.now(UTC)
    for row in db.execute(schedules.select().where(own)).all():
        at, this = row.at, own & (schedules.c.key == row.key)
        if at <= now and not new.session.paused:
            at = row.cron and next_time(row.cron, row.timezone, now)
        if at and new.keeps_pending:
            db.execute(schedules.update().where(this).values(at=at))
            put_job(db, new.session.pk, "schedule", row.key, at)
        else:
            db.execute(schedules.delete().where(this))
