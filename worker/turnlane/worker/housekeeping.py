"""Periodic clean-up, in small batches. Every worker does it, and any number may at once."""

from turnlane.operations.backend import Backend
from turnlane.operations.sessions import erase_expired
from turnlane.store import status, workers

HOUSEKEEPING_SECONDS = 5
_BATCH = 500


def keep_house(backend: Backend) -> None:
    with backend.db.connect() as db:
        status.roll_up(db)
        status.sample_backlog(db)
        workers.forget_dead_workers(db)
    erase_expired(backend, _BATCH)
