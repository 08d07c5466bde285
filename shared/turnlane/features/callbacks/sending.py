"""The job that sends one delivery, and records what came of it."""

import logging
import time
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlsplit

from cachetools.func import ttl_cache

from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.core import jsonio
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.core.sent import iso
from turnlane.features.access.tenants import webhook_secrets
from turnlane.features.callbacks.network import LeaseLapsed
from turnlane.features.callbacks.request import Answer, Poster
from turnlane.features.callbacks.retries import next_attempt_in
from turnlane.features.callbacks.types import (
    DeliveryClaim,
    DeliveryStatus,
)
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job
from turnlane.queue.persisting import persist
from turnlane.tracing.spans import NO_SPAN, Span, is_tracing, start_span

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, backend: Backend) -> None:
        self._db = backend.db
        self._settings = settings = backend.settings
        self._poster = Poster(CallbackAddresses(settings.callback_allow), settings.callback_timeout_seconds)
        self._secrets = ttl_cache(10_000, ttl=1)(self._load_secrets)

    def send(self, job: Job) -> None:
        claim = DeliveryClaim(**job.details)
        at, started = datetime.now(UTC), time.monotonic()
        try:
            with _span(claim) as span:
                answer = self._post(job, claim)
                span.set({"http.response.status_code": answer.status_code})
                if answer.error:
                    span.fail(answer.error["code"], answer.error["message"])
        except LeaseLapsed:
            log.info("Callback was left to another worker", extra={"delivery_id": claim.id})
            return
        attempt = {
            "at": iso(at),
            "duration_ms": round((time.monotonic() - started) * 1000),
            "status_code": answer.status_code,
            "error": answer.error,
        }
        retry_in = next_attempt_in(answer, claim.failures + 1, claim.age) if answer.error else None
        ended = DeliveryStatus.FAILED if answer.error else DeliveryStatus.DELIVERED
        status = DeliveryStatus.PENDING if retry_in else ended
        finish = partial(
            self._db.call,
            "finish_delivery",
            job_pk=job.pk,
            fence=job.fence,
            id=claim.id,
            status=status,
            retry_in=retry_in,
            attempt=jsonio.dumps(attempt),
        )
        if persist(self._db, finish):
            _log_failure(job.tenant, claim, answer, status)

    def _post(self, job: Job, claim: DeliveryClaim) -> Answer:
        try:
            return self._poster.post(
                claim, persist(self._db, partial(self._secrets, job.tenant)), job.holds_lease
            )
        except LeaseLapsed:
            raise
        except Exception as error:
            # Unless it counts as an attempt, the delivery is never given up, and blocks its lane for ever.
            log.exception("Callback could not be sent", extra={"delivery_id": claim.id})
            message = f"The worker could not send this callback ({type(error).__name__}). See its log."
            return Answer(None, {"code": "worker_error", "message": message})

    def _load_secrets(self, tenant: str) -> list[str]:
        if tenant == DEFAULT_TENANT and self._settings.webhook_secret:
            return [self._settings.webhook_secret]
        with self._db.connect() as db:
            return webhook_secrets(db, tenant)


def _log_failure(tenant: str, claim: DeliveryClaim, answer: Answer, status: DeliveryStatus) -> None:
    """Log a delivery's first failure, and its being given up. The URL stays out, since it may hold a secret."""
    if answer.error and (status == DeliveryStatus.FAILED or not claim.failures):
        fields = {"delivery_id": claim.id, "tenant": tenant, "status_code": answer.status_code}
        event = (
            "Callback was given up"
            if status == DeliveryStatus.FAILED
            else "Callback failed, and will be retried"
        )
        log.warning(event, extra=fields | {"code": answer.error["code"]})


def _span(claim: DeliveryClaim) -> Span:
    """Start the span of one attempt. It has only the URL's host, since the rest may hold a secret."""
    if not is_tracing():
        return NO_SPAN
    about = {
        "http.request.method": "POST",
        "http.request.resend_count": claim.failures or None,
        "server.address": urlsplit(claim.url).hostname,
        "turnlane.delivery.id": claim.id,
    }
    return start_span("callback", about, claim.trace, kind="client")
