"""The job that fetches a file from its platform, while the turn that it came with keeps its place."""

import logging
from datetime import UTC, datetime

from turnlane.core import jsonio
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.db.pool import call
from turnlane.features.channels.configured import Channels, OpenChannel
from turnlane.features.channels.events import PlatformError, too_large
from turnlane.features.files.preparing import filling, try_later
from turnlane.features.files.stored import keep_file
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job

log = logging.getLogger(__name__)


class Downloader:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._channels = Channels(backend.config)

    def download(self, job: Job) -> None:
        file = job.details["about"]
        channel, _ = self._channels.at(file["address"], job.tenant) or (None, None)
        try:
            data = self._fetch(channel, file)
        except PlatformError as error:
            if error.outcome == "failed" or not try_later(self._backend, job):
                self._give_up(job, channel, error)
            return
        with filling(self._backend, job) as fill:
            if fill:
                fill.parts = [keep_file(fill.db, fill.session, data, file["name"], file["media_type"])]

    def _fetch(self, channel: OpenChannel | None, file: Json) -> bytes:
        limit = self._backend.settings.max_file_bytes
        if channel is None:
            raise PlatformError("retry", "no_channel", "This channel is not in the worker's agents file.")
        if (file["size"] or 0) > limit:
            raise too_large()
        try:
            return channel.adapter.download(file["source"], limit)
        except PlatformError:
            raise
        except Exception:
            log.exception("An adapter failed to download", extra={"channel": channel.name})
            raise PlatformError("retry", "worker_error", "The worker's log has the cause.") from None

    def _give_up(self, job: Job, channel: OpenChannel | None, error: PlatformError) -> None:
        """Put a note in the file's place, and tell the customer. The agent still answers the rest of the message."""
        file, limit = job.details["about"], f"{self._backend.settings.max_file_mb:g} MB"
        log.warning("A file was not downloaded", extra={"tenant": job.tenant, "code": error.code})
        reason = channel.without_secrets(error.message) if channel else error.message
        with filling(self._backend, job) as fill:
            if not fill:
                return
            note = f"[The user's file {jsonio.dumps(file['name'])} did not arrive. {reason}]"
            fill.parts = [{"type": "text", "text": note}]
            if channel:
                texts = channel.adapter.settings.texts
                text = texts.too_large if error.code == "too_large" else texts.not_received
                call(
                    fill.db,
                    "owe_callback",
                    session_pk=job.session_pk,
                    id=new_id("dlv"),
                    subject=job.key,
                    url=file["address"],
                    type="channel.notice",
                    at=datetime.now(UTC),
                    data=jsonio.dumps({"output_text": text.replace("{limit}", limit)}),
                    # The notice is sent just ahead of the turn's reply.
                    seq=job.details["seq"] - 1,
                )
