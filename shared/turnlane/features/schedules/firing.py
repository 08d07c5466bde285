"""Turning due schedules into turns."""

import logging
from datetime import datetime, timedelta

from turnlane.core import jsonio
from turnlane.core.ids import new_id
from turnlane.core.triggers import event_message
from turnlane.features.schedules.types import next_time
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job

log = logging.getLogger(__name__)


def fire(backend: Backend, job: Job) -> None:
    schedule = job.details
    needs_wake_up = backend.db.call(
        "fire_schedule",
        job_pk=job.pk,
        fence=job.fence,
        session_pk=job.session_pk,
        key=job.key,
        next_at=_next_at(schedule) if schedule["cron"] else None,
        turn_id=new_id("turn"),
        input=jsonio.dumps([event_message(schedule["event"])]),
        agents=backend.agent_defaults(job.tenant),
        default_agent=backend.config.default_agent,
        max_backlog=backend.settings.max_session_backlog,
    )
    if needs_wake_up:
        backend.wake(schedule["hash"], job.session_pk)


def _next_at(schedule: jsonio.Json) -> datetime:
    """When a repeating schedule fires next.

    It is counted from now, so the times that were missed during downtime make one turn together.
    """
    now = datetime.fromisoformat(schedule["now"])
    try:
        return next_time(schedule["cron"], schedule["timezone"], now)
    except (ValueError, LookupError):
        # As when this machine lacks the time zone. Raising would keep this time's event from the session too.
        log.exception("A schedule's next time cannot be worked out, so it will fire again in a day")
        return now + timedelta(days=1)
