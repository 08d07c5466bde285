"""Sending a delivery to a channel, one part at a time.

No platform can tell a repeated send from a new one. So a part is noted before it is sent, and one that may have
arrived is not sent again unless a person asks for that.
"""

import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from turnlane.core import jsonio
from turnlane.core.errors import TurnlaneError, Unavailable
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.sent import iso
from turnlane.features.callbacks.network import LeaseLapsed
from turnlane.features.callbacks.request import Answer
from turnlane.features.callbacks.retries import next_attempt_in
from turnlane.features.callbacks.types import DeliveryClaim, DeliveryStatus
from turnlane.features.channels.configured import Channels, OpenChannel
from turnlane.features.channels.events import Part, PlatformError, Upload
from turnlane.features.channels.health import Health
from turnlane.features.channels.parts import files_of, text_parts
from turnlane.features.files.stored import read_file
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job
from turnlane.queue.persisting import persist

log = logging.getLogger(__name__)

# Errors with these codes affect every customer of the channel, so they show in its health.
_OF_THE_CHANNEL = ("bad_token", "connection_error", "unavailable", "timeout", "http_error", "invalid_url")
_STALLED = {"code": "worker_lost", "message": "The worker stalled just before it could send this."}


class ChannelSender:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._channels = Channels(backend.config)
        self._health = Health(backend)

    def send(self, job: Job) -> None:
        claim = DeliveryClaim(**job.details)
        at, started, error = datetime.now(UTC), time.monotonic(), None
        try:
            self._send_parts(job, claim)
        except LeaseLapsed:
            return
        except PlatformError as refusal:
            error = refusal
        except Exception as fault:
            log.exception("A reply could not be prepared", extra={"delivery_id": claim.id})
            error = _worker_error("retry", fault)
        attempt = {
            "at": iso(at),
            "duration_ms": round((time.monotonic() - started) * 1000),
            "status_code": None,
        }
        its = {"job_pk": job.pk, "fence": job.fence, "id": claim.id}
        if error is None:
            status = self._call("finish_parts", **its, attempt=jsonio.dumps(attempt))
        else:
            retry_in = _retry_in(error, claim)
            status = DeliveryStatus.PENDING if retry_in else DeliveryStatus.FAILED
            noted = jsonio.dumps(attempt | {"error": error.stored()})
            self._call("finish_delivery", **its, status=status, retry_in=retry_in, attempt=noted)
        if status in (DeliveryStatus.FAILED, DeliveryStatus.UNKNOWN):
            fields = {"delivery_id": claim.id, "tenant": job.tenant, "code": error and error.code}
            log.warning("A reply may not have reached its channel", extra=fields | {"status": status})

    def _send_parts(self, job: Job, claim: DeliveryClaim) -> None:
        """Send the reply's parts that have not been sent yet.

        Raises PlatformError at the first part that surely was not sent. After one whose outcome is unknown, it goes on.
        """
        turn = jsonio.parse(claim.body)["data"]
        if not (turn.get("output_text") or turn.get("question") or turn.get("attachments")):
            return
        if not (found := self._channels.at(claim.url, job.tenant)):
            raise PlatformError("retry", "no_channel", "This channel is not in the worker's agents file.")
        channel, conversation = found
        parts: list[Part | Json] = [
            *text_parts(channel.adapter, conversation, turn),
            *files_of(turn),
        ]
        spent, last_sent = self._call("spent_part_numbers", id=claim.id), -math.inf
        for number, part in enumerate(parts):
            if number not in spent:
                ready = part if isinstance(part, Part) else self._file_part(channel, turn, part)
                self._wait_for_turn(channel, conversation, last_sent)
                self._send_part(job, claim.id, number, channel, conversation, ready)
                last_sent = time.monotonic()

    def _file_part(self, channel: OpenChannel, turn: Json, file: Json) -> Part:
        if not channel.adapter.sends_files:
            raise PlatformError("failed", "refused", "This channel cannot send the reply's file.")
        try:
            stored, data = read_file(self._backend, Owner(turn["tenant"], turn["scope"]), file["id"])
        except TurnlaneError as error:
            outcome: Any = "retry" if isinstance(error, Unavailable) else "failed"
            raise PlatformError(outcome, error.code, error.message) from None
        return Part(file=Upload(str(file.get("filename", stored.filename)), stored.media_type, data))

    def _wait_for_turn(self, channel: OpenChannel, conversation: str, last_sent: float) -> None:
        """Sleep until the rate limits, which hold across workers, allow the next send.

        The conversation's own wait comes first, so that it delays no other conversation.
        """
        adapter, settings = channel.adapter, channel.adapter.settings
        own = settings.conversation_sends_per_second or adapter.conversation_sends_per_second
        shared = settings.sends_per_second or adapter.sends_per_second
        # The part before may have left long after the moment that it booked.
        time.sleep(max(last_sent + 1 / own - time.monotonic(), 0))
        for key, rate in ((adapter.pace_key(conversation), own), ("", shared)):
            time.sleep(self._call("book_send", key=channel.address(key), gap=1 / rate))

    def _send_part(
        self, job: Job, delivery_id: str, number: int, channel: OpenChannel, conversation: str, part: Part
    ) -> None:
        """Note that the part is being sent, send it, and record what came of it."""
        its = {"id": delivery_id, "number": number}
        begun_by = f"{job.pk}:{job.fence}"
        settle = partial(self._call, "settle_part", **its, begun_by=begun_by)
        if not job.holds_lease() or not self._call("begin_part", job_pk=job.pk, fence=job.fence, **its):
            raise LeaseLapsed
        # A worker that was frozen just now would send after its successor's later parts.
        if not job.holds_lease():
            settle(status="not_sent", error=jsonio.dumps(_STALLED))
            raise LeaseLapsed
        # The reference names this try, so that a late report on an earlier one says nothing of a resend.
        ref = f"{delivery_id}:{number}:{begun_by}"
        if (error := _try(channel, conversation, part._replace(ref=ref))) is None:
            settle(status="sent")
        else:
            settle(
                status="unknown" if error.outcome == "unknown" else "not_sent",
                error=jsonio.dumps(error.stored()),
            )
        if error is None or error.code in _OF_THE_CHANNEL:
            with suppress(Unavailable):
                self._health.note(channel, "send", error.message if error else None)
        if error and error.outcome != "unknown":
            raise error

    def _call(self, function: str, **arguments: object) -> Any:
        return persist(self._backend.db, partial(self._backend.db.call, function, **arguments))


def _try(channel: OpenChannel, conversation: str, part: Part) -> PlatformError | None:
    try:
        channel.adapter.send(conversation, part)
    except PlatformError as error:
        error.message = channel.without_secrets(error.message)
        return error
    except Exception as fault:
        log.exception("An adapter failed to send", extra={"channel": channel.name})
        return _worker_error("unknown", fault)
    return None


def _worker_error(outcome: Any, fault: Exception) -> PlatformError:
    message = f"The worker could not send this ({type(fault).__name__}). See its log."
    return PlatformError(outcome, "worker_error", message)


def _retry_in(error: PlatformError, claim: DeliveryClaim) -> float | None:
    """Seconds until the next attempt, or None to give up. It is as for a callback, unless the platform names a wait."""
    backoff = next_attempt_in(Answer(None, error.stored()), claim.failures + 1, claim.age)
    return (error.retry_after or backoff) if backoff and error.outcome == "retry" else None
