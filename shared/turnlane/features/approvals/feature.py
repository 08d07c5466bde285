from functools import partial

import sqlalchemy as sa

from turnlane.db.pool import call
from turnlane.features.approvals.deciding import settle_due
from turnlane.features.approvals.tables import approvals
from turnlane.features.approvals.types import MARKS, NO, YES
from turnlane.features.description import Effect, Exported, Feature, InboxSource, JobKind
from turnlane.queue.tables import sessions

_WORD = f"lower(btrim(said, '{MARKS}'))"
_IS_PENDING = sa.exists().where(approvals.c.session_pk == sessions.c.pk, approvals.c.status == "pending")

feature = Feature(
    routes=["routes"],
    jobs=[JobKind("approval", lambda backend: partial(settle_due, backend))],
    effects=[Effect("approval", commit="ask_approval")],
    inbox=[
        InboxSource("approval", "staff_approvals"),
        InboxSource("call_not_made", "calls_not_made", keeps_session=True),
    ],
    keeps_session=_IS_PENDING,
    hooks={
        "turns_forgotten": "DELETE FROM approvals WHERE session_pk = p_session_pk AND turn_id = ANY (p_ids);",
        "refuse_turn": "IF t.trigger = 'approval' THEN refusal := coalesce(refusal, decision_refusal(t)); END IF;",
        "yes_or_no": f"WHEN {_WORD} IN {YES} THEN true WHEN {_WORD} IN {NO} THEN false",
        "turn_due": (
            "IF t.trigger = 'message' AND t.kind = 'reply' AND t.attempts = 0 AND t.skipped IS NULL"
            " AND EXISTS (SELECT FROM approvals WHERE session_pk = s.pk AND status = 'pending')"
            " THEN t := decide_by_message(t, s); END IF;"
        ),
        # A decision's turn may end without its call, and staff may say that an approved call did not happen.
        "turn_ended": "IF t.owed THEN PERFORM recheck_inbox(s.pk); END IF;",
        "turn_fields": "CASE WHEN t.approvals IS NULL THEN '[]' ELSE approvals_of(t, s) END AS approvals,",
        "task_waits": (
            "WHEN EXISTS (SELECT FROM approvals WHERE session_pk = s.pk AND status = 'pending') THEN 'approval'"
        ),
        "task_ended": (
            "PERFORM withdraw_approvals(p_session_pk, ARRAY(SELECT id FROM turns WHERE session_pk = p_session_pk),"
            " 'The task that asked was cancelled.');"
        ),
        "turns_replaced": "PERFORM withdraw_replaced_approvals(p_session_pk, p_by);",
        "turn_redacted": "PERFORM redact_approvals(p_session_pk, p_turn_id);",
    },
    exported=[Exported(approvals)],
    has_pending=_IS_PENDING,
    restored=lambda db, new: call(db, "restore_approvals", session_pk=new.session.pk, keep=new.keeps_pending),
)
