from turnlane.features.description import Effect, Feature, InboxSource

feature = Feature(
    effects=[Effect("handover", commit="ask_for_handover")],
    inbox=[InboxSource("handover", "waiting_handovers", keeps_session=True)],
    hooks={
        "turn_fields": "CASE WHEN t.handover IS NOT NULL THEN json_build_object('reason', t.handover) END AS handover,",
        "turn_due": "IF t.root_id <> t.id AND t.attempts = 0 THEN t := inherit_handover(t); END IF;",
        "turn_ended": "IF t.handover IS NOT NULL THEN PERFORM begin_handover(t); END IF;",
        "turn_redacted": "UPDATE turns SET handover = '' WHERE id = p_turn_id AND handover IS NOT NULL;",
        "session_resumed": "UPDATE sessions SET handed_over_by = NULL WHERE pk = p_session_pk;",
    },
)
