"""Whom the current request is for. The web process sets it, and whatever is shared between requests reads it."""

from contextvars import ContextVar
from typing import Protocol

from turnlane.core.errors import TurnlaneError
from turnlane.core.ids import SessionKey


class Requester(Protocol):
    tenant: str
    # Set for a browser token.
    browser_session: SessionKey | None
    # The error that ends this client's request, once `has_access` or `is_present` has found one.
    ended_by: TurnlaneError | None

    def has_access(self) -> bool:
        """Cheap enough to ask before each thing that is sent."""

    def is_present(self) -> bool:
        """It has access, has not hung up, and reads what it is sent. One that has stalled is disconnected."""


requester: ContextVar[Requester | None] = ContextVar("requester", default=None)
