"""A sender's transitions: claim due deliveries, renew their leases and record an attempt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.db.pool import Database


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


@dataclass(frozen=True)
class DeliveryClaim:
    pk: int
    fence: int
    id: str
    session_pk: int
    tenant: str
    receiver: int
    url: str = field(repr=False)
    body: str = field(repr=False)
    failures: int
    # Seconds since it was written or last resent.
    age: float
    # The trace context of its turn, as W3C headers.
    trace: dict[str, str] | None = None


def claim_deliveries(
    db: Database, *, limit: int, each: int, busy: Mapping[int, int], full_tenants: list[str], lease: float
) -> list[DeliveryClaim]:
    rows = db.call(
        "claim_deliveries",
        limit=limit,
        each=each,
        busy=jsonio.dumps(busy),
        full_tenants=full_tenants,
        lease=lease,
    )
    return [DeliveryClaim(**row) for row in rows]


def renew_deliveries(db: Database, claims: Iterable[DeliveryClaim], lease: float) -> set[int]:
    """Returns the pks of the deliveries that are still leased. A lease of 0 releases them."""
    leases = jsonio.dumps([{"pk": claim.pk, "fence": claim.fence} for claim in claims])
    return set(db.call("renew_deliveries", leases=leases, lease=lease))


def finish_delivery(
    db: Database, claim: DeliveryClaim, status: DeliveryStatus, attempt: Json, retry_in: float | None = None
) -> bool:
    """False if the claim had been replaced, and nothing was written."""
    recorded: bool = db.call(
        "finish_delivery",
        session_pk=claim.session_pk,
        pk=claim.pk,
        fence=claim.fence,
        status=status,
        retry_in=retry_in,
        attempt=jsonio.dumps(attempt),
    )
    return recorded
