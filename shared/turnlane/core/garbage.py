"""Garbage collection for a server process."""

import gc


def settle_garbage_collector() -> None:
    """Call once start-up is over. By default the collector runs every few turns, and keeps walking the imports."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
