"""Keeps the search index up to date."""

import time

from turnlane.features.search.indexing import has_work, index_batch
from turnlane.features.status.reading import roll_up
from turnlane.queue.backend import Backend

INDEXING_SECONDS = 1
# With much to catch up on, it works for this long in each round, and leaves the rest of the time to turns.
_WORK_SECONDS = 0.5


def keep_index(backend: Backend) -> None:
    if not has_work(backend.db):
        return
    with backend.db.connect() as db:
        # This is what marks the sessions of ended turns as stale.
        roll_up(db)
    give_way_at = time.monotonic() + _WORK_SECONDS
    while index_batch(backend.db) and time.monotonic() < give_way_at:
        pass
