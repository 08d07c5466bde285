"""Finding the delayed turns of a backlog that is too long to look through at each read of the inbox."""

from turnlane.queue.backend import Backend

_SESSIONS = 1000


def recheck_delayed_turns(backend: Backend) -> bool:
    return bool(backend.db.call("recheck_delayed_turns", limit=_SESSIONS) == _SESSIONS)
