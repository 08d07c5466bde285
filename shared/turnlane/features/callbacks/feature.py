from collections.abc import Callable

from turnlane.features.callbacks.deliveries import forget_old_deliveries
from turnlane.features.description import Feature, InboxSource, JobKind, Periodic
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job


def _sender(backend: Backend) -> Callable[[Job], None]:
    # Only a worker needs the HTTP client.
    from turnlane.features.callbacks.sending import Sender

    return Sender(backend).send


feature = Feature(
    routes=["routes"],
    jobs=[
        JobKind(
            "callback",
            _sender,
            details="delivery_to_send",
            threads=128,
            after=lambda claim: claim.has_reply_to,
        )
    ],
    periodic=[Periodic("forget_old_deliveries", forget_old_deliveries)],
    inbox=[InboxSource("failed_delivery", "undelivered_replies")],
    hooks={
        "turn_ended": "IF t.reply_to IS NOT NULL THEN PERFORM owe_turns_callback(t, p_turn); END IF;",
        "turn_redacted": "PERFORM redact_deliveries(p_turn_id);",
    },
)
