from turnlane.features.description import Effect, Feature, Periodic
from turnlane.features.memory.past import lost_keys
from turnlane.features.memory.tables import replay_memory
from turnlane.features.replays.running import advance_replays
from turnlane.features.replays.tables import replay_conversations, replay_turns, replays

feature = Feature(
    routes=["upload_routes", "routes"],
    periodic=[
        Periodic(
            "advance_replays",
            advance_replays,
            when="EXISTS (SELECT FROM replays WHERE status IN ('running', 'cancelling'))",
            after=lambda claim: claim.priority > 0,
        )
    ],
    effects=[Effect("doubt", commit="note_doubt", read=lost_keys)],
    hooks={"history_redacted": "PERFORM forget_replay_source(p_session_pk);"},
    not_exported=dict.fromkeys(
        (replays, replay_conversations, replay_turns, replay_memory), "A replay has a report of its own."
    ),
)
