"""When a delivery that failed is tried again, and when it is given up."""

import random

from turnlane.features.callbacks.request import Answer

_GIVE_UP_SECONDS = 86_400
# A delivery gets at least this many attempts, since it may have spent its day waiting behind others or for a worker.
_MIN_ATTEMPTS = 5
_MAX_DELAY_SECONDS = 3600
_GONE = 410
# These refuse the body itself. It will never change, and the session's later callbacks wait behind it.
_REFUSALS = (400, 413, 415, 422)
_ATTEMPTS_IF_REFUSED = 3


def next_attempt_in(answer: Answer, failures: int, age: float) -> float | None:
    """Seconds to wait after the delivery's `failures`-th failure, or None to give it up."""
    if answer.status_code == _GONE or (age >= _GIVE_UP_SECONDS and failures >= _MIN_ATTEMPTS):
        return None
    if answer.status_code in _REFUSALS and failures >= _ATTEMPTS_IF_REFUSED:
        return None
    backoff = min(2.0 ** min(failures - 1, 16), _MAX_DELAY_SECONDS) * random.uniform(0.7, 1)
    return max(backoff, min(answer.retry_after or 0, _MAX_DELAY_SECONDS))
