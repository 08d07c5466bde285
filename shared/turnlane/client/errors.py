"""Errors of the Python API."""

from turnlane.core.errors import TurnlaneError
from turnlane.features.turns.types import Turn


class WaitTimeout(TurnlaneError, TimeoutError):
    """The wait timed out, but the turn has not ended. Wait for `turn` again, or cancel it."""

    code = "wait_timeout"

    def __init__(self, turn: Turn) -> None:
        super().__init__(f"Turn {turn.id} is still {turn.status}. Wait for it again, or cancel it.")
        self.turn = turn


class InvalidCallback(TurnlaneError):
    """A request does not come from Turnlane, or is too old. Answer it with 401 and do not act on it."""

    status = 401
    type = "authentication_error"
    code = "invalid_callback"
