from turnlane.features.description import Feature, Periodic
from turnlane.features.retention.forgetting import forget_old_messages
from turnlane.features.retention.rebuilding import rebuild_index

feature = Feature(
    periodic=[
        Periodic("forget_old_messages", forget_old_messages, seconds=2),
        Periodic("rebuild_indexes", rebuild_index, seconds=30),
    ]
)
