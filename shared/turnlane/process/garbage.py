"""Garbage collection for a server process."""

import gc


def collect_rarely() -> None:
    """Call first. By default the collector runs all through the imports, and then every few turns."""
    gc.set_threshold(20_000)


def settle_garbage_collector() -> None:
    """Call once start-up is over, or the collector would keep walking the imports."""
    gc.collect()
    gc.freeze()
