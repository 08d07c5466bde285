from collections.abc import Callable

from turnlane.db.pool import call
from turnlane.features.callbacks.deliveries import forget_old_deliveries
from turnlane.features.callbacks.tables import deliveries
from turnlane.features.description import Exported, Feature, InboxSource, JobKind, Periodic
from turnlane.features.installed import features
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job


def _sender(backend: Backend) -> Callable[[Job], None]:
    # Only a worker needs the HTTP client.
    from turnlane.features.callbacks.sending import Sender

    post = Sender(backend).send
    carriers = {scheme: make(backend) for each in features() for scheme, make in each.carriers.items()}
    return lambda job: carriers.get(job.details["url"].partition(":")[0], post)(job)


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
        "turns_forgotten": (
            "DELETE FROM deliveries WHERE session_pk = p_session_pk AND turn_seq <= p_last_seq AND status <> 'pending';"
        ),
        "turn_ended": "IF t.reply_to IS NOT NULL THEN PERFORM owe_turns_callback(t, p_turn); END IF;",
        "turn_redacted": "PERFORM redact_deliveries(p_turn_id);",
    },
    exported=[Exported(deliveries, urls=["url"])],
    restored=lambda db, new: call(db, "give_up_imported", session_pk=new.session.pk),
)
