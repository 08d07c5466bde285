from turnlane.features.description import Feature, Periodic
from turnlane.features.rollouts.changing import watch_rollouts

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("watch_rollouts", watch_rollouts)],
    hooks={
        "turn_accepted": "t := put_in_arm(t, s);",
        "turn_due": "IF t.routed_to IS NOT NULL AND return_turns(s) THEN t := first_unfinished(s.pk, t.seq); END IF;",
        "turn_ended": "IF t.routed_by IS NOT NULL THEN PERFORM count_in_arm(t); END IF;",
        "turn_rated": "PERFORM count_rating_in_arm(t, p_feedback ->> 'rating');",
    },
)
