"""Giving, changing and withdrawing a turn's feedback."""

from turnlane.core import jsonio
from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.turn import FINAL, EncodedTurn
from turnlane.db.pool import call
from turnlane.queue.backend import Backend
from turnlane.queue.turns import lock_session_of_turn, read_turn


def rate_turn(backend: Backend, owner: Owner, turn_id: str, feedback: Json | None) -> EncodedTurn:
    """Set a turn's feedback, in place of any earlier one. None withdraws it."""
    with backend.db.transaction() as db:
        _, turn = lock_session_of_turn(db, owner, turn_id)
        if turn.status not in FINAL:
            raise Conflict("This turn has not ended. Rate it once it has.", code="turn_not_finished")
        call(db, "rate_turn", turn_id=turn_id, feedback=feedback and jsonio.dumps(feedback))
        return read_turn(db, owner, turn_id)
