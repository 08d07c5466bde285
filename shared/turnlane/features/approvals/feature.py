from functools import partial

import sqlalchemy as sa

from turnlane.features.approvals.deciding import expire
from turnlane.features.approvals.tables import approvals
from turnlane.features.description import Effect, Feature, JobKind
from turnlane.queue.tables import sessions

feature = Feature(
    routes=["routes"],
    jobs=[JobKind("approval", lambda backend: partial(expire, backend))],
    effects=[Effect("approval", commit="ask_approval")],
    keeps_session=sa.exists().where(approvals.c.session_pk == sessions.c.pk, approvals.c.status == "pending"),
    hooks={
        "refuse_turn": "IF t.trigger = 'approval' THEN refusal := coalesce(refusal, decision_refusal(t)); END IF;",
        "turn_fields": "CASE WHEN t.approvals IS NULL THEN '[]' ELSE approvals_of(t, s) END AS approvals,",
        "turns_replaced": "PERFORM withdraw_replaced_approvals(p_session_pk, p_by);",
        "turn_redacted": "PERFORM redact_approvals(p_session_pk, p_turn_id);",
    },
)
