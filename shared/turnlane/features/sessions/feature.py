from turnlane.features.description import Exported, Feature, InboxSource, Periodic
from turnlane.features.sessions.erasing import erase_expired
from turnlane.features.sessions.tables import past_settings

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("erase_expired_sessions", erase_expired)],
    inbox=[InboxSource("paused_message", "paused_messages", keeps_session=True)],
    hooks={
        "turn_accepted": "IF s.paused THEN PERFORM recheck_inbox(s.pk); END IF;",
        "turn_ended": "IF t.skipped IS NOT NULL THEN PERFORM recheck_inbox(s.pk); END IF;",
    },
    exported=[Exported(past_settings)],
)
