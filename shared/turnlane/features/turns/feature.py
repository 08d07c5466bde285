from turnlane.features.description import Feature, InboxSource

feature = Feature(
    routes=["routes"],
    inbox=[InboxSource("failed_turn", "failed_turns")],
    hooks={
        "turn_accepted": "IF is_by_person(t) THEN PERFORM accept_persons_reply(s); END IF;",
        "turn_requeued": "IF s.last_seq > s.head_seq THEN PERFORM give_way_if_answered(s); END IF;",
    },
)
