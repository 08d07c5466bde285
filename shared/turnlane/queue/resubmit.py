"""What a turn that no message started needs when it is submitted again, by a retry or a regeneration."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict, budget_exceeded
from turnlane.db.pool import call
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow
from turnlane.queue.submit import NewTurn
from turnlane.queue.turns import TurnRow


def prepare_resubmit(
    backend: Backend, db: sa.Connection, session: SessionRow, earlier: TurnRow, new: NewTurn
) -> None:
    """Refuse `new`, which repeats `earlier`, or give it to the right agent."""
    if earlier.trigger == "approval":
        if "decision" not in (earlier.options or {}):
            raise Conflict("The call that this turn was about has been deleted.", code="not_retryable")
        if not new.handoff and new.agent in (None, session.agent):
            give_to_asker(backend, session, earlier.agent, new)
    # A submit lets a schedule's turn past the budget, because it would be lost. This one can be asked for later.
    elif earlier.trigger == "schedule" and call(db, "is_over_budget", tenant=session.tenant):
        raise budget_exceeded()


def give_to_asker(backend: Backend, session: SessionRow, asker: str | None, decision: NewTurn) -> None:
    """Only the agent that asked for an approval is sure to have the tool."""
    if asker != session.agent and asker in backend.config.agents_of(session.tenant):
        decision.agent, decision.as_guest = asker, True
