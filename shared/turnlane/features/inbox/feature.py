from turnlane.db.pool import call
from turnlane.features.description import Exported, Feature, Periodic
from turnlane.features.inbox.noting import note_inboxes, recheck_closed_items
from turnlane.features.inbox.tables import inbox_changes, inbox_items

feature = Feature(
    routes=["routes"],
    periodic=[
        Periodic("note_inboxes", note_inboxes, seconds=2, when="EXISTS (SELECT FROM inbox_changes)"),
        Periodic("recheck_closed_items", recheck_closed_items, seconds=300),
    ],
    hooks={
        "turns_forgotten": "PERFORM recheck_inbox(p_session_pk), redact_announcements(p_session_pk);",
        # Most items are closed by a turn. Any can come back when the turn that closed it is taken back.
        "turn_ended": (
            "IF t.status <> 'completed' OR EXISTS (SELECT FROM inbox_items WHERE session_pk = s.pk)"
            " THEN PERFORM recheck_inbox(s.pk); END IF;"
        ),
        "turns_replaced": "PERFORM recheck_inbox(p_session_pk);",
        "turn_redacted": "PERFORM recheck_inbox(p_session_pk), redact_announcements(p_session_pk);",
        "session_paused": "PERFORM recheck_inbox(p_session_pk);",
        "session_resumed": (
            "UPDATE sessions SET assignee = NULL WHERE pk = p_session_pk; PERFORM recheck_inbox(p_session_pk);"
        ),
    },
    exported=[Exported(inbox_items)],
    not_exported={inbox_changes: "It is made from the rest."},
    restored=lambda db, new: call(db, "restore_inbox", session_pk=new.session.pk),
)
