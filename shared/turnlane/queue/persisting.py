"""Writing through an outage of PostgreSQL, so that work that is already done is not done again."""

import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from turnlane.core.errors import EngineError, Unavailable
from turnlane.db.failures import may_be_refusal, reason_of
from turnlane.db.pool import Database
from turnlane.queue.claim import Claim

T = TypeVar("T")
_MAX_REFUSALS = 5


class Refused(EngineError):
    code = "not_stored"


def persist(db: Database, write: Callable[[], T], *, may_give_up_on: Claim | None = None) -> T:
    """Call `write` until PostgreSQL answers.

    With `may_give_up_on`, a statement that keeps failing with no outage or lock to blame raises Refused.
    """
    refusals = 0
    while True:
        try:
            return write()
        except Unavailable as error:
            refusals += may_be_refusal(error)
            if may_give_up_on and refusals >= _MAX_REFUSALS:
                raise Refused(
                    f"PostgreSQL refused to store this turn or to read its history {refusals} times "
                    f"({reason_of(error)}). It may be too large for the server's statement_timeout or its RAM."
                ) from None
            _let_go_of_arguments(error)
        _wait_for_database(db, may_give_up_on)


def _wait_for_database(db: Database, claim: Claim | None) -> None:
    """Wait until a write could succeed, so that one outage or one lock, however long, counts as one refusal."""
    while True:
        time.sleep(0.25)
        with suppress(Unavailable):
            db.check_writable()
            if claim is None or db.call("is_unlocked", session_pk=claim.session_pk):
                return


def _let_go_of_arguments(error: BaseException | None) -> None:
    """Clear the error's frames. They hold a copy of the reply, in a cycle that only a rare collection would free."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
