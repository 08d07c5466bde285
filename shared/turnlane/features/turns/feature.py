from turnlane.features.description import Exported, Feature, InboxSource, Periodic
from turnlane.features.turns.delayed import recheck_delayed_turns
from turnlane.queue.tables import (
    drafts,
    idempotency_keys,
    jobs,
    messages,
    progress,
    records,
    scope_keys,
    steps,
    turns,
)

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("recheck_delayed_turns", recheck_delayed_turns, seconds=60)],
    inbox=[
        InboxSource("failed_turn", "failed_turns"),
        InboxSource("delayed_turn", "delayed_turns", watch="all_delayed_turns"),
    ],
    hooks={
        "turn_accepted": "IF is_by_person(t) THEN PERFORM accept_persons_reply(s); END IF;",
        "turn_requeued": "IF s.last_seq > s.head_seq THEN PERFORM give_way_if_answered(s); END IF;",
    },
    exported=[
        Exported(turns, {"routed_by": None, "routed_to": None}, urls=["reply_to"]),
        Exported(messages, {"signature": None}),
        Exported(records, {"signature": None}),
        *map(Exported, (steps, progress, drafts, idempotency_keys)),
    ],
    not_exported={
        jobs: "Each feature queues its own again.",
        scope_keys: "Its keys are of the tenant, and not of the session.",
    },
)
