"""Waiting on conditions, never on the clock."""

import time


def wait_until(condition, timeout=60, interval=0.05, what=None):
    """Call `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            place = f"the condition at {code.co_filename}:{code.co_firstlineno}" if code else repr(condition)
            raise AssertionError(f"Waited {timeout:g} s for {what or place}; it last gave {result!r}.")
        time.sleep(interval)
    return result
