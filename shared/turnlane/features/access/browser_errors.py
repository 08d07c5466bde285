"""Errors that are reworded for a browser, which may know less than an API key."""

from collections.abc import Iterator
from contextlib import contextmanager

from turnlane.core.errors import InvalidRequest


@contextmanager
def other_agents_hidden() -> Iterator[None]:
    """Reword the error for an unknown agent, because the usual message lists the tenant's other agents."""
    try:
        yield
    except InvalidRequest as error:
        if error.code != "unknown_agent":
            raise
        raise InvalidRequest("This session's agent is no longer available.", code=error.code) from None
