"""Turning due schedules into turns."""

import logging
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import new_id
from turnlane.core.triggers import event_message
from turnlane.features.schedules.tables import schedules
from turnlane.features.schedules.types import next_time
from turnlane.queue.backend import Backend
from turnlane.queue.tables import sessions

log = logging.getLogger(__name__)


def fire_due(backend: Backend, limit: int) -> int:
    """Returns how many it dealt with. Any number of workers may do this at once."""
    now = sa.func.now()
    due = (
        schedules.select()
        .where(schedules.c.due_at <= now)
        .order_by(schedules.c.due_at)
        .limit(limit)
        .subquery()
    )
    query = sa.select(due, sessions.c.tenant, sessions.c.hash, now.label("now")).join_from(due, sessions)
    with backend.db.connect() as db:
        rows = db.execute(query.order_by(due.c.due_at)).all()
    return sum(_fire(backend, row) for row in rows)


def _fire(backend: Backend, row: sa.Row[Any]) -> bool:
    needs_wake_up = backend.db.call(
        "fire_schedule",
        session_pk=row.session_pk,
        key=row.key,
        due_at=row.due_at,
        created_at=row.created_at,
        next_at=_next_at(row) if row.cron else None,
        turn_id=new_id("turn"),
        input=jsonio.dumps([event_message(row.event)]),
        agents=backend.agent_defaults(row.tenant),
        default_agent=backend.config.default_agent,
        max_backlog=backend.settings.max_session_backlog,
    )
    if needs_wake_up:
        backend.wake(row.hash, row.session_pk)
    return needs_wake_up is not None


def _next_at(row: sa.Row[Any]) -> datetime:
    """Counted from now, so the times that were missed during downtime make one turn together."""
    try:
        return next_time(row.cron, row.timezone, row.now)
    except (ValueError, LookupError):
        # As when this machine lacks the time zone. Raising would hold up every schedule behind this one.
        log.exception("A schedule's next time cannot be worked out, so it will fire again in a day")
        tomorrow: datetime = row.now + timedelta(days=1)
        return tomorrow
