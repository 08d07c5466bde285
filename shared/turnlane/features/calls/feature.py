import sqlalchemy as sa

from turnlane.features.calls.tables import IS_UNSETTLED
from turnlane.features.description import Feature, InboxSource
from turnlane.queue.tables import sessions, steps

feature = Feature(
    routes=["routes"],
    inbox=[InboxSource("unknown_call", "unknown_calls", watch="all_unknown_calls")],
    keeps_session=sa.exists().where(steps.c.session_pk == sessions.c.pk, IS_UNSETTLED),
    hooks={
        "turn_redacted": "PERFORM forget_resolution_notes(p_session_pk, p_turn_id);",
        "task_waits": (
            f"WHEN EXISTS (SELECT FROM steps WHERE session_pk = s.pk AND {IS_UNSETTLED}) THEN 'unknown_call'"
        ),
    },
)
