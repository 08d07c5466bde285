"""Errors of the Python API."""

from typing import TYPE_CHECKING

from turnlane.core.errors import TurnlaneError

if TYPE_CHECKING:
    from turnlane.sdk.client.models import Turn


class TurnFailed(TurnlaneError):
    """A turn ended without a reply. `turn` is the final turn, when a server ran it."""

    type = "engine_error"
    code = "turn_failed"

    def __init__(self, message: str, code: str | None = None, turn: "Turn | None" = None) -> None:
        super().__init__(message, code=code)
        self.turn = turn
