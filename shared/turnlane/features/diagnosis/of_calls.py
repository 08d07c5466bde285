"""The session's tool calls that need a person: unknown ones, and approved ones that were not made."""

from collections.abc import Iterator

import sqlalchemy as sa

from turnlane.features.approvals.reading import approved_but_not_made
from turnlane.features.calls.reading import unknown_calls
from turnlane.features.diagnosis.types import Finding
from turnlane.features.diagnosis.wording import finding
from turnlane.queue.sessions import SessionRow


def find(db: sa.Connection, session: SessionRow) -> Iterator[Finding]:
    for call in unknown_calls(db, session.pk):
        yield finding(
            "unknown_call",
            f"A call of {call['tool']} began, and never gave a result. It is not made again until it is resolved.",
            call["advice"],
            turn_id=call["turn_id"],
            call_id=call["id"],
            since=call["started_at"],
            actions=["resolve"],
        )
    for approval in approved_but_not_made(db, session.pk):
        yield finding(
            "call_not_made",
            f"The call of {approval['tool']} was approved, but has not taken effect.",
            "Retry the decision's turn if it failed or was cancelled, or have the agent ask again.",
            turn_id=approval["decision_turn_id"],
            since=approval["decided_at"],
        )
