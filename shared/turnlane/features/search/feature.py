from turnlane.features.description import Feature, Periodic
from turnlane.features.search.indexing import keep_index, mark_waiting_sessions
from turnlane.features.search.tables import catalog, id_words, input_words, message_words

feature = Feature(
    routes=["routes"],
    periodic=[
        Periodic("index_sessions", keep_index, seconds=1),
        Periodic("find_waiting_inputs", mark_waiting_sessions, seconds=2),
    ],
    hooks={
        "turns_forgotten": "DELETE FROM input_words WHERE session_pk = p_session_pk AND position <= p_last_seq;",
        "session_changed": "INSERT INTO stale_sessions VALUES (p_session_pk);",
        "turn_redacted": "PERFORM forget_input_words(p_session_pk, p_turn_id);",
    },
    not_exported=dict.fromkeys((catalog, id_words, input_words, message_words), "It is made from the rest."),
)
