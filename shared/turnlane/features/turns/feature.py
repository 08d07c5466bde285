from turnlane.features.description import Feature, InboxSource, Periodic
from turnlane.features.turns.delayed import recheck_delayed_turns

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
)
