"""The status of a delivery, and what a worker knows of one that it is sending."""

from dataclasses import dataclass, field
from enum import StrEnum


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"
    # It may have arrived, and its receiver could not tell a second copy from a new message.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class DeliveryClaim:
    id: str
    url: str = field(repr=False)
    body: str = field(repr=False)
    failures: int
    # Seconds since it was written or last resent.
    age: float
    # The trace context of its turn, as W3C headers.
    trace: dict[str, str] | None = None
