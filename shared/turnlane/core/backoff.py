"""How long a turn waits between attempts."""

import random

MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600


def retry_delay(failures: int, retry_after: float | None = None) -> float:
    """Doubles from about 1 s, so the default ten attempts span four minutes or so."""
    if retry_after is not None and retry_after >= 0:
        return min(retry_after, MAX_RETRY_AFTER_SECONDS)
    return min(2.0 ** min(failures - 1, 16), MAX_BACKOFF_SECONDS) * random.uniform(0.8, 1.2)
