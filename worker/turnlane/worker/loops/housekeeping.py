"""Periodic clean-up, in small batches. Every worker does it, and any number may at once."""

import time
from datetime import timedelta

from turnlane.features.access.browser_tokens import forget_expired_tokens
from turnlane.features.callbacks.deliveries import forget_old_deliveries
from turnlane.features.rollouts.changing import watch_rollouts
from turnlane.features.sessions.erasing import erase_expired
from turnlane.features.status.reading import roll_up, sample_backlog
from turnlane.features.usage.reading import roll_up_usage
from turnlane.queue import workers
from turnlane.queue.backend import Backend

HOUSEKEEPING_SECONDS = 5
_BATCH = 500


def keep_house(backend: Backend) -> None:
    with backend.db.connect() as db:
        roll_up(db)
        roll_up_usage(db)
        watch_rollouts(db)
        sample_backlog(db)
        workers.forget_dead_workers(db)
        give_way_at = time.monotonic() + 1
        # One batch in each round would fall behind a busy installation.
        while time.monotonic() < give_way_at and _BATCH in (
            forget_old_deliveries(db, timedelta(days=backend.settings.retention_days), _BATCH),
            forget_expired_tokens(db, _BATCH),
        ):
            pass
    erase_expired(backend, _BATCH)
