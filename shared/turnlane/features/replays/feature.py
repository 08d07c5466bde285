from turnlane.features.description import Feature, Periodic
from turnlane.features.replays.running import advance_replays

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
    hooks={"history_redacted": "PERFORM forget_replay_source(p_session_pk);"},
)
