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

from turnlane.core.callback_addresses import CallbackAddresses
from turnlane.core.errors import Unavailable
from turnlane.core.expiring import Expiring
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.core.times import iso
from turnlane.store import delivery_leases as leases
from turnlane.store.delivery_leases import DeliveryClaim, DeliveryStatus
from turnlane.store.tenants import webhook_secrets
from turnlane.worker.callbacks.network import LeaseLapsed
from turnlane.worker.callbacks.request import Answer, Poster
from turnlane.worker.callbacks.retries import next_attempt_in
from turnlane.worker.context import WorkerContext

log = logging.getLogger(__name__)

# Between rounds, so that a busy worker claims several deliveries with each query.
SENDER_SECONDS = 0.002
MAX_IN_FLIGHT = 128
MAX_FOR_A_RECEIVER = 32
_RENEWALS_PER_LEASE = 5


@dataclass(eq=False)
class _Flight:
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
        self._secrets: Expiring[str, list[str]] = Expiring(self._load_secrets, seconds=1)
        self._threads = ThreadPoolExecutor(MAX_IN_FLIGHT, thread_name_prefix="callback")
        self._flights: set[_Flight] = set()
        self._renewed_at = 0.0
        self._round = threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._flights)

    def run(self) -> None:
        """One round, after waiting for a reason to look."""
        due = self._worker.deliveries_due
        due.wait(self._worker.info.lease / _RENEWALS_PER_LEASE if self._flights else None)
        due.clear()
        with self._round:
            self._renew()
            if not self._worker.draining and self._claim():
                due.set()

    def hand_back(self) -> None:
        """Let other workers have what is still in flight, without waiting for its lease."""
        with self._round, suppress(Unavailable):
            flights, self._flights = self._flights.copy(), set()
            for flight in flights:
                flight.lease_until = 0
            if flights:
                leases.renew_deliveries(self._worker.db, (flight.claim for flight in flights), 0)

    def _renew(self) -> None:
        now, lease, flights = time.monotonic(), self._worker.info.lease, self._flights.copy()
        if flights and now - self._renewed_at >= lease / _RENEWALS_PER_LEASE:
            held = leases.renew_deliveries(self._worker.db, (flight.claim for flight in flights), lease)
            self._renewed_at = now
            for flight in flights:
                if flight.claim.pk in held:
                    flight.lease_until = now + lease

    def _claim(self) -> bool:
        """Returns whether more may be due."""
        busy = Counter(flight.claim.receiver for flight in self._flights.copy())
        free = MAX_IN_FLIGHT - busy.total()
        if not free:
            return False
        # A receiver never holds more threads than are free, so even many slow ones leave some for the rest.
        limit, each = max(free // 4, 1), min(MAX_FOR_A_RECEIVER, free)
        now, lease = time.monotonic(), self._worker.info.lease
        claims = leases.claim_deliveries(self._worker.db, limit=limit, each=each, busy=busy, lease=lease)
        for claim in claims:
            flight = _Flight(claim, now + lease)
            self._flights.add(flight)
            self._threads.submit(self._fly, flight)
        return len(claims) == limit

    def _fly(self, flight: _Flight) -> None:
        try:
            self._send(flight)
        except LeaseLapsed:
            log.info("Callback was left to another worker", extra={"delivery_id": flight.claim.id})
        except Exception:
            # Its lease runs out, and it is claimed again.
            log.exception("Callback's attempt could not be recorded", extra={"delivery_id": flight.claim.id})
        finally:
            self._flights.discard(flight)
            self._worker.deliveries_due.set()

    def _send(self, flight: _Flight) -> None:
        claim, worker = flight.claim, self._worker
        at, started = datetime.now(UTC), time.monotonic()
        answer = self._post(flight)
        attempt = {
            "at": iso(at),
            "duration_ms": round((time.monotonic() - started) * 1000),
            "status_code": answer.status_code,
            "error": answer.error,
        }
        retry_in = next_attempt_in(answer, claim.failures + 1, claim.age) if answer.error else None
        status: DeliveryStatus = "pending" if retry_in else "failed" if answer.error else "delivered"
        if worker.persist(partial(leases.finish_delivery, worker.db, claim, status, attempt, retry_in)):
            _log_failure(claim, answer, status)

    def _post(self, flight: _Flight) -> Answer:
        try:
            secrets = self._worker.persist(partial(self._secrets.get, flight.claim.tenant))
            return self._poster.post(flight.claim, secrets, flight.holds_lease)
        except LeaseLapsed:
            raise
        except Exception as error:
            # Unless it counts as an attempt, the delivery is never given up, and blocks its lane for ever.
            log.exception("Callback could not be sent", extra={"delivery_id": flight.claim.id})
            message = f"The worker could not send this callback ({type(error).__name__}). See its log."
            return Answer(None, {"code": "worker_error", "message": message})

    def _load_secrets(self, tenant: str) -> list[str]:
        if tenant == DEFAULT_TENANT and self._settings.webhook_secret:
            return [self._settings.webhook_secret]
        with self._worker.db.connect() as db:
            return webhook_secrets(db, tenant)


def _log_failure(claim: DeliveryClaim, answer: Answer, status: DeliveryStatus) -> None:
    """The URL stays out: it may hold a secret."""
    if answer.error and (status == "failed" or not claim.failures):
        fields = {"delivery_id": claim.id, "tenant": claim.tenant, "status_code": answer.status_code}
        event = "Callback was given up" if status == "failed" else "Callback failed, and will be retried"
        log.warning(event, extra=fields | {"code": answer.error["code"]})
