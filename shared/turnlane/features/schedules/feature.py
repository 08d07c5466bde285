from functools import partial

import sqlalchemy as sa

from turnlane.features.description import Effect, Exported, Feature, JobKind
from turnlane.features.schedules.firing import fire
from turnlane.features.schedules.restoring import restore_schedules
from turnlane.features.schedules.stored import schedule_keys
from turnlane.features.schedules.tables import schedules
from turnlane.queue.tables import sessions

feature = Feature(
    routes=["routes"],
    jobs=[JobKind("schedule", lambda backend: partial(fire, backend), details="schedule_to_fire")],
    effects=[
        Effect(
            "schedule",
            commit="change_schedule",
            read=lambda db, claim: dict.fromkeys(schedule_keys(db, claim.session_pk)),
        )
    ],
    hooks={
        "turns_forgotten": (
            "PERFORM drop_schedule(session_pk, key) FROM schedules sc"
            " WHERE session_pk = p_session_pk AND is_overtaken(sc);"
        ),
        "turn_due": "IF t.trigger = 'schedule' AND s.last_seq > t.seq THEN t := skip_if_overtaken(t); END IF;",
        "turn_ended": (
            "IF t.trigger = 'schedule' AND t.skipped = 'paused' AND t.status = 'completed'"
            " THEN PERFORM put_schedule_back(t); END IF;"
        ),
        "task_waits": "WHEN EXISTS (SELECT FROM schedules WHERE session_pk = s.pk) THEN 'schedule'",
        "task_ended": "PERFORM drop_schedule(session_pk, key) FROM schedules WHERE session_pk = p_session_pk;",
        "session_resumed": "PERFORM resume_schedules(p_session_pk);",
        "turns_replaced": "PERFORM drop_replaced_schedules(p_session_pk, p_by);",
        "turn_redacted": "PERFORM drop_turns_schedules(p_session_pk, p_turn_id);",
    },
    exported=[Exported(schedules, urls=["callback_url"])],
    has_pending=sa.exists().where(schedules.c.session_pk == sessions.c.pk),
    restored=restore_schedules,
)
