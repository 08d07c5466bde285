from turnlane.features.description import Feature, Periodic

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("roll_up_usage", lambda backend: backend.db.call("roll_up_usage"))],
    hooks={
        "refuse_turn": "IF is_refusable(t, s) THEN refusal := coalesce(refusal, budget_refusal(p_tenant)); END IF;",
        "turn_ended": "PERFORM log_turn(t, s);",
        "tokens_spent": "PERFORM log_model_calls(t, p_step_ids);",
    },
)
