from turnlane.features.description import Feature, Periodic
from turnlane.queue.backend import Backend


def _forget(backend: Backend) -> bool:
    # That code imports the list of features.
    from turnlane.features.retention.forgetting import forget_old_messages

    return forget_old_messages(backend)


feature = Feature(periodic=[Periodic("forget_old_messages", _forget, seconds=2)])
