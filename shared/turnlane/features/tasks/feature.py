from functools import partial

import sqlalchemy as sa

from turnlane.db.pool import call
from turnlane.features.calls.tables import IS_UNSETTLED
from turnlane.features.description import Effect, Exported, Feature, JobKind
from turnlane.features.tasks.ending import end_if_done
from turnlane.features.tasks.tables import tasks
from turnlane.queue.tables import sessions, steps

_IS_WAITED_FOR = sa.exists().where(tasks.c.session_pk == sessions.c.pk, tasks.c.status == "running")

feature = Feature(
    routes=["routes"],
    jobs=[
        JobKind(
            "task",
            lambda backend: partial(end_if_done, backend),
            after=lambda claim: claim.delegation is not None,
        )
    ],
    effects=[
        Effect(
            "task",
            commit="start_task",
            read=lambda db, claim: call(db, "counted_tasks", session_pk=claim.session_pk),
        )
    ],
    keeps_session=_IS_WAITED_FOR
    | sa.exists().where(tasks.c.child_pk == sessions.c.pk, tasks.c.status == "running")
    # A task that is cancelled may leave a call for staff to look into, which would be erased with the tree.
    | sa.exists().where(
        tasks.c.origin_pk == sessions.c.pk, steps.c.session_pk == tasks.c.child_pk, IS_UNSETTLED
    ),
    hooks={
        "turns_forgotten": "PERFORM forget_tasks(p_session_pk, p_ids);",
        # A child's replies are for its parent alone.
        "turn_accepted": "IF is_child(s) THEN t.reply_to := NULL; END IF;",
        "turn_due": "IF is_child(s) THEN t := skip_if_task_ended(t); END IF;",
        "claim_fields": "'delegation', CASE WHEN is_child(s) THEN delegation_of(s.pk) END,",
        "turn_fields": "CASE WHEN t.trigger = 'task' THEN t.options -> 'task' END AS task,",
        "turn_ended": (
            "IF is_child(s) THEN PERFORM look_at_task(s.source_pk, s.id); END IF;"
            " IF t.status = 'cancelled' THEN PERFORM look_at_tasks_of(s.pk); END IF;"
        ),
        "turns_replaced": "PERFORM look_at_replaced_results(p_session_pk, p_by);",
        "turn_redacted": "PERFORM redact_tasks(p_session_pk, p_turn_id);",
    },
    exported=[Exported(tasks, {"child_pk": None, "origin_pk": 0})],
    has_pending=_IS_WAITED_FOR,
    restored=lambda db, new: call(db, "restore_tasks", session_pk=new.session.pk, keep=new.keeps_pending),
)
