"""Keeps the search index up to date."""

import time

from turnlane.features import search, status
from turnlane.queue.backend import Backend

INDEXING_SECONDS = 1
# With much to catch up on, it works for this long in each round, and leaves the rest of the time to turns.
_WORK_SECONDS = 0.5


def keep_index(backend: Backend) -> None:
    if not search.has_work(backend.db):
        return
    with backend.db.connect() as db:
        # This is what marks the sessions of ended turns as stale.
        status.roll_up(db)
    give_way_at = time.monotonic() + _WORK_SECONDS
    while search.index_batch(backend.db) and time.monotonic() < give_way_at:
        pass
