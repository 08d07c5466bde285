import sqlalchemy as sa

from turnlane.core.ids import Owner
from turnlane.db.pool import call
from turnlane.features.description import Feature, Periodic
from turnlane.features.usage.budgets import resume_within_budget
from turnlane.features.usage.tables import unfinished_usage, usage_log, usage_totals


def _forget_scope(db: sa.Connection, owner: Owner) -> None:
    if owner.scope != "[erased]":
        call(db, "roll_up_usage", tenant=owner.tenant, erased=owner.scope)


feature = Feature(
    routes=["routes"],
    periodic=[
        Periodic("roll_up_usage", lambda backend: backend.db.call("roll_up_usage")),
        Periodic("resume_within_budget", resume_within_budget, when="EXISTS (SELECT FROM raised_budgets())"),
    ],
    scope_erased=_forget_scope,
    hooks={
        "refuse_turn": "IF is_refusable(t, s) THEN refusal := coalesce(refusal, budget_refusal(p_tenant)); END IF;",
        "turn_accepted": (
            "IF is_by_person(t) AND waits_for_budget(s) THEN PERFORM stop_waiting_for_budget(s); END IF;"
        ),
        "allowance": "allowance := budget_allowance(p_tenant);",
        "turn_requeued": "IF p_waiting_for = 'budget' THEN PERFORM wait_for_budget(s); END IF;",
        "turn_ended": "PERFORM log_turn(t, s);",
        "tokens_saved": "PERFORM count_unfinished(t, s, p_step_ids);",
        "tokens_spent": "PERFORM log_model_calls(t, p_step_ids);",
    },
    not_exported=dict.fromkeys(
        (unfinished_usage, usage_log, usage_totals), "It is what this installation has spent."
    ),
)
