"""The job that shows a customer that the agent is at work, and repeats that until it is done."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from turnlane.features.channels.configured import Channels
from turnlane.features.channels.events import PlatformError
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job, put_job, take_job


class Typist:
    def __init__(self, backend: Backend) -> None:
        self._db = backend.db
        self._channels = Channels(backend.config)

    def show(self, job: Job) -> None:
        shown = job.details or {}
        found = self._channels.at(shown.get("address") or "", job.tenant)
        seconds = found and found[0].adapter.typing_seconds
        with self._db.transaction() as db:
            if not take_job(db, job):
                return
            if seconds:
                put_job(db, job.session_pk, "typing", "", datetime.now(UTC) + timedelta(seconds=seconds))
        if found and seconds:
            # Showing typing is a courtesy, which is not worth a retry.
            with suppress(PlatformError):
                found[0].adapter.show_typing(found[1], shown["message_id"] or "")
