"""The session's callbacks that have not arrived, whichever turns they belong to."""

from collections.abc import Iterator

import sqlalchemy as sa

from turnlane.core.jsonio import Json
from turnlane.features.callbacks.deliveries import undelivered
from turnlane.features.callbacks.types import DeliveryStatus
from turnlane.features.diagnosis.types import Finding
from turnlane.features.diagnosis.wording import count, finding
from turnlane.queue.sessions import SessionRow


def find(db: sa.Connection, session: SessionRow) -> Iterator[Finding]:
    """One finding for each URL, about its first undelivered callback."""
    for delivery, others in undelivered(db, session.pk, DeliveryStatus.FAILED):
        yield finding(
            "callback_failed",
            _last_failure(delivery),
            f"Turnlane gave up sending it to {delivery['url']}",
            f"It also gave up {count(others, 'later callback')}" if others else None,
            turn_id=delivery["turn_id"],
            delivery_id=delivery["id"],
            since=delivery["finished_at"],
            actions=["resend"],
        )
    for delivery, others in undelivered(db, session.pk, DeliveryStatus.UNKNOWN):
        yield finding(
            "delivery_unknown",
            _last_failure(delivery),
            "It is not sent again by itself, because the customer may have it already.",
            f"Also unknown: {count(others, 'later message')}" if others else None,
            turn_id=delivery["turn_id"],
            delivery_id=delivery["id"],
            since=delivery["finished_at"],
            actions=["resend"],
        )
    for delivery, others in undelivered(db, session.pk, DeliveryStatus.PENDING):
        code, detail = _why_pending(delivery)
        waits_to_retry = delivery["waiting_for"] == "retry"
        yield finding(
            code,
            detail,
            f"Waiting behind it: {count(others, 'callback')}" if others else None,
            turn_id=delivery["turn_id"],
            delivery_id=delivery["id"],
            since=delivery["created_at"],
            next_attempt_at=delivery["next_attempt_at"] if waits_to_retry else None,
            actions=["resend"] if waits_to_retry else [],
        )


def _why_pending(delivery: Json) -> tuple[str, str]:
    if delivery["waiting_for"] == "no_worker":
        return "callback_no_worker", "Workers send callbacks, so start one. The callback is kept until then."
    if failure := _last_failure(delivery):
        return "callback_pending", f"{failure} Turnlane keeps trying {delivery['url']}"
    return "callback_sending", f"It goes to {delivery['url']}"


def _last_failure(delivery: Json) -> str | None:
    error = delivery["attempts"][-1]["error"] if delivery["attempts"] else None
    return str(error["message"]) if error else None
