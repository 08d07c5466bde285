from turnlane.features.description import Feature, InboxSource, Periodic
from turnlane.features.sessions.erasing import erase_expired

feature = Feature(
    routes=["routes", "transfer_routes"],
    periodic=[Periodic("erase_expired_sessions", erase_expired)],
    inbox=[InboxSource("paused_message", "paused_messages", keeps_session=True)],
    hooks={
        "turn_accepted": "IF s.paused THEN PERFORM recheck_inbox(s.pk); END IF;",
        "turn_ended": "IF t.skipped IS NOT NULL THEN PERFORM recheck_inbox(s.pk); END IF;",
    },
)
