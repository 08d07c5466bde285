from turnlane.features.description import Feature, Periodic
from turnlane.features.search.indexing import keep_index

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("index_sessions", keep_index, seconds=1)],
    hooks={"session_changed": "INSERT INTO stale_sessions VALUES (p_session_pk);"},
)
