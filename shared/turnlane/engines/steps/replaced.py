"""Tool calls of turns that were edited or regenerated. They have left the history, but their effects stand."""

from typing import TYPE_CHECKING

from turnlane.core.jsonio import Json
from turnlane.core.step import StepStatus
from turnlane.features.approvals.types import WAITING

if TYPE_CHECKING:
    from turnlane.engines.running import RunningAttempt


def replaced_call(run: "RunningAttempt", key: str, *, at_most_once: bool) -> Json | None:
    """A replaced turn's equal call, whose result is reused so that the tool does not run again.

    An old one would give a lookup a stale result, and one that failed is worth another try. So those count
    only for a tool that says that it has side effects.
    """
    return next(
        (
            made
            for made in run.attempt.replaced_calls
            if (at_most_once or (made["recent"] and made["status"] == StepStatus.COMPLETED))
            # A call that was held has not been made, and its approval has left with its turn.
            and made["result"] not in WAITING.values()
            and made["id"] not in run.ledger.steps
            and made["key"].partition(".")[0] == run.ledger.key_in(made["root_id"], key).partition(".")[0]
        ),
        None,
    )
