from turnlane.features.description import Feature, Periodic
from turnlane.features.retention.forgetting import forget_old_messages

feature = Feature(periodic=[Periodic("forget_old_messages", forget_old_messages, seconds=2)])
