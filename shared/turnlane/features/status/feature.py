from turnlane.features.description import Feature, Periodic
from turnlane.features.status.reading import forget_dead_workers, take_samples

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("take_samples", take_samples), Periodic("forget_dead_workers", forget_dead_workers)],
    hooks={"turn_ended": "PERFORM log_ended_turn(t, s);"},
)
