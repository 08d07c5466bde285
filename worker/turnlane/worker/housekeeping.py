"""Periodic clean-up, in small batches. Every worker does it, and any number may at once."""

import time
from datetime import timedelta

from turnlane.operations.backend import Backend
from turnlane.operations.sessions import erase_expired
from turnlane.store import status, workers
from turnlane.store.deliveries import forget_old_deliveries

HOUSEKEEPING_SECONDS = 5
_BATCH = 500


def keep_house(backend: Backend) -> None:
    give_way_at = time.monotonic() + 1
    with backend.db.connect() as db:
        status.roll_up(db)
        status.sample_backlog(db)
        workers.forget_dead_workers(db)
        # One batch in each round would fall behind a busy installation.
        while forget_old_deliveries(db, timedelta(days=backend.settings.retention_days), _BATCH) == _BATCH:
            if time.monotonic() > give_way_at:
                break
    erase_expired(backend, _BATCH)
