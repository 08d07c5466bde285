"""What follows an attempt that failed or is outdated: a retry, the fallback agent, or the turn's failure."""

import random
from typing import NamedTuple

from turnlane.config.agents import Agent
from turnlane.core.errors import EngineError

MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600
# An attempt is outdated only if another turn has committed, so this many competing turns all get through.
MAX_OUTDATED_ATTEMPTS = 30
MAX_OUTDATED_DELAY_SECONDS = 30
# Retrying will not fix this error, but a fallback on another provider may succeed.
NO_QUOTA = "insufficient_quota"


class Retry(NamedTuple):
    delay: float = 0
    # If set, this agent takes over, with a fresh count of failures.
    fallback: str | None = None


def may_run_again(attempt: int) -> bool:
    """Whether this attempt would be repeated if it were outdated.

    The last one is not: its changes are merged instead, so that no turn starves.
    """
    return attempt < MAX_OUTDATED_ATTEMPTS


def delay_when_outdated(attempt: int, seconds_run: float) -> float:
    """Return a random delay that grows with each attempt, so that competing turns seldom collide again."""
    return random.uniform(0, min(max(seconds_run, 0.01) * 2 ** min(attempt, 5), MAX_OUTDATED_DELAY_SECONDS))


def after_failure(agent: Agent, error: EngineError, failures: int) -> Retry | None:
    """Decide how the turn goes on, or return None if it fails. `failures` includes this failure."""
    if not error.retryable and error.code != NO_QUOTA:
        return None
    if failures >= agent.max_attempts or error.code == NO_QUOTA:
        return Retry(fallback=agent.fallback) if agent.fallback else None
    if error.retry_after is not None and error.retry_after >= 0:
        return Retry(min(error.retry_after, MAX_RETRY_AFTER_SECONDS))
    # Doubles from about 1 s, so the default ten attempts span four minutes or so.
    return Retry(min(2.0 ** min(failures - 1, 16), MAX_BACKOFF_SECONDS) * random.uniform(0.8, 1.2))
