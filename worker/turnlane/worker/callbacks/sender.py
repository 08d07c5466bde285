"""Claims due deliveries, keeps their leases while they are sent, and records what came of them."""

import logging
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from cachetools.func import ttl_cache

from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.core.errors import Unavailable
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.core.sent import iso
from turnlane.features.access.tenants import webhook_secrets
from turnlane.features.callbacks.leases import (
    DeliveryClaim,
    DeliveryStatus,
    claim_deliveries,
    finish_delivery,
    renew_deliveries,
)
from turnlane.worker.callbacks.network import LeaseLapsed
from turnlane.worker.callbacks.request import Answer, Poster
from turnlane.worker.callbacks.retries import next_attempt_in
from turnlane.worker.context import WorkerContext
from turnlane.worker.traces import callback_span

log = logging.getLogger(__name__)

# Between rounds, so that a busy worker claims several deliveries with each query.
SENDER_SECONDS = 0.002
MAX_IN_FLIGHT = 128
MAX_FOR_A_RECEIVER = 32
_RENEWALS_PER_LEASE = 5


@dataclass(eq=False)
class _Sending:
    claim: DeliveryClaim
    # By this machine's clock, and never later than PostgreSQL has it.
    lease_until: float

    def holds_lease(self) -> bool:
        return time.monotonic() < self.lease_until


class Sender:
    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._settings = settings = worker.backend.settings
        self._poster = Poster(CallbackAddresses(settings.callback_allow), settings.callback_timeout_seconds)
        self._secrets = ttl_cache(10_000, ttl=1)(self._load_secrets)
        self._threads = ThreadPoolExecutor(MAX_IN_FLIGHT, thread_name_prefix="callback")
        self._sending: set[_Sending] = set()
        self._renewed_at = 0.0
        self._round = threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._sending)

    def run(self) -> None:
        """One round, after waiting for a reason to look."""
        due = self._worker.deliveries_due
        due.wait(self._worker.info.lease / _RENEWALS_PER_LEASE if self._sending else None)
        due.clear()
        with self._round:
            self._renew()
            if not self._worker.draining and self._claim():
                due.set()

    def hand_back(self) -> None:
        """Let other workers have what is still in flight, without waiting for its lease."""
        with self._round, suppress(Unavailable):
            held, self._sending = self._sending.copy(), set()
            for sending in held:
                sending.lease_until = 0
            if held:
                renew_deliveries(self._worker.db, (sending.claim for sending in held), 0)

    def _renew(self) -> None:
        now, lease, held = time.monotonic(), self._worker.info.lease, self._sending.copy()
        if held and now - self._renewed_at >= lease / _RENEWALS_PER_LEASE:
            renewed = renew_deliveries(self._worker.db, (sending.claim for sending in held), lease)
            self._renewed_at = now
            for sending in held:
                if sending.claim.pk in renewed:
                    sending.lease_until = now + lease

    def _claim(self) -> bool:
        """Returns whether more may be due."""
        held = [sending.claim for sending in self._sending.copy()]
        busy = Counter(claim.receiver for claim in held)
        free = MAX_IN_FLIGHT - busy.total()
        if not free:
            return False
        # One tenant may use at most three quarters of the senders, however many slow receivers it has.
        by_tenant = Counter(claim.tenant for claim in held)
        full = [tenant for tenant, count in by_tenant.items() if count >= 3 * free]
        # One receiver may use no more senders than its tenant has left, so a few slow ones cannot use them all.
        room = max(free if full else free - MAX_IN_FLIGHT // 4, 1)
        limit, each = max(room // 4, 1), min(MAX_FOR_A_RECEIVER, room)
        now, lease = time.monotonic(), self._worker.info.lease
        claims = claim_deliveries(
            self._worker.db, limit=limit, each=each, busy=busy, full_tenants=full, lease=lease
        )
        for claim in claims:
            sending = _Sending(claim, now + lease)
            self._sending.add(sending)
            self._threads.submit(self._send_and_release, sending)
        return len(claims) == limit

    def _send_and_release(self, sending: _Sending) -> None:
        try:
            self._send(sending)
        except LeaseLapsed:
            log.info("Callback was left to another worker", extra={"delivery_id": sending.claim.id})
        except Exception:
            # Its lease runs out, and it is claimed again.
            log.exception("Callback's attempt could not be recorded", extra={"delivery_id": sending.claim.id})
        finally:
            self._sending.discard(sending)
            self._worker.deliveries_due.set()

    def _send(self, sending: _Sending) -> None:
        claim, worker = sending.claim, self._worker
        at, started = datetime.now(UTC), time.monotonic()
        with callback_span(claim) as span:
            answer = self._post(sending)
            span.set({"http.response.status_code": answer.status_code})
            if answer.error:
                span.fail(answer.error["code"], answer.error["message"])
        attempt = {
            "at": iso(at),
            "duration_ms": round((time.monotonic() - started) * 1000),
            "status_code": answer.status_code,
            "error": answer.error,
        }
        retry_in = next_attempt_in(answer, claim.failures + 1, claim.age) if answer.error else None
        ended = DeliveryStatus.FAILED if answer.error else DeliveryStatus.DELIVERED
        status = DeliveryStatus.PENDING if retry_in else ended
        if worker.persist(partial(finish_delivery, worker.db, claim, status, attempt, retry_in)):
            _log_failure(claim, answer, status)

    def _post(self, sending: _Sending) -> Answer:
        try:
            secrets = self._worker.persist(partial(self._secrets, sending.claim.tenant))
            return self._poster.post(sending.claim, secrets, sending.holds_lease)
        except LeaseLapsed:
            raise
        except Exception as error:
            # Unless it counts as an attempt, the delivery is never given up, and blocks its lane for ever.
            log.exception("Callback could not be sent", extra={"delivery_id": sending.claim.id})
            message = f"The worker could not send this callback ({type(error).__name__}). See its log."
            return Answer(None, {"code": "worker_error", "message": message})

    def _load_secrets(self, tenant: str) -> list[str]:
        if tenant == DEFAULT_TENANT and self._settings.webhook_secret:
            return [self._settings.webhook_secret]
        with self._worker.db.connect() as db:
            return webhook_secrets(db, tenant)


def _log_failure(claim: DeliveryClaim, answer: Answer, status: DeliveryStatus) -> None:
    """The URL stays out: it may hold a secret."""
    if answer.error and (status == DeliveryStatus.FAILED or not claim.failures):
        fields = {"delivery_id": claim.id, "tenant": claim.tenant, "status_code": answer.status_code}
        event = (
            "Callback was given up"
            if status == DeliveryStatus.FAILED
            else "Callback failed, and will be retried"
        )
        log.warning(event, extra=fields | {"code": answer.error["code"]})
