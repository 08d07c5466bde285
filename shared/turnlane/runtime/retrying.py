"""What follows a failed attempt: a retry, the fallback agent, or the turn's failure."""

import random
from typing import NamedTuple

from turnlane.config.agents import Agent
from turnlane.core.errors import EngineError

MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600
# Retrying will not fix this error, but a fallback on another provider may succeed.
NO_QUOTA = "insufficient_quota"


class Retry(NamedTuple):
    delay: float = 0
    # If set, this agent takes over, with a fresh count of failures.
    fallback: str | None = None


def after_failure(agent: Agent, error: EngineError, failures: int) -> Retry | None:
    """None if the turn fails. `failures` counts this one."""
    if not error.retryable and error.code != NO_QUOTA:
        return None
    if failures >= agent.max_attempts or error.code == NO_QUOTA:
        return Retry(fallback=agent.fallback) if agent.fallback else None
    if error.retry_after is not None and error.retry_after >= 0:
        return Retry(min(error.retry_after, MAX_RETRY_AFTER_SECONDS))
    # Doubles from about 1 s, so the default ten attempts span four minutes or so.
    return Retry(min(2.0 ** min(failures - 1, 16), MAX_BACKOFF_SECONDS) * random.uniform(0.8, 1.2))
