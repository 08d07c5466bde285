"""Deciding and expiring. One transaction under the session's lock marks the approval and queues its turn."""

from dataclasses import asdict
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.turn_options import TurnOptions
from turnlane.db.auditing import due_entry
from turnlane.db.columns import NOW
from turnlane.db.pool import call
from turnlane.features.approvals.reading import Reach, read_approval
from turnlane.features.approvals.tables import approvals
from turnlane.features.approvals.types import (
    ApprovalStatus,
    Decision,
    check_same_decision,
    check_same_edit,
    edit_of,
    no_approval,
)
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job, put_job, take_job
from turnlane.queue.sessions import SessionRow, find_session
from turnlane.queue.submit import NewTurn, Submitted, announce_submitted, submit_in
from turnlane.queue.tables import sessions, turns
from turnlane.queue.turns import find_turns


class Verdict(NamedTuple):
    approve: bool
    reason: str | None
    decided_by: str
    decided_with: str
    arguments: Json | None = None


def decide(backend: Backend, reach: Reach, approval_id: str, verdict: Verdict) -> Json:
    """Approve or deny a call, and return the approval.

    The same decision again changes nothing. One that comes too late expires the approval, and is refused.
    """
    named, submitted = approvals.c.id == approval_id, None
    with backend.db.transaction() as db:
        session_pk = db.scalar(sa.select(approvals.c.session_pk).where(named, reach.where()))
        if not (session := find_session(db, sessions.c.pk == session_pk, lock=True)):
            raise no_approval()
        row = db.execute(
            sa.select(approvals, (approvals.c.expires_at <= NOW).label("late")).where(named)
        ).one()
        verdict = verdict._replace(arguments=edit_of(row.arguments, verdict.approve, verdict.arguments))
        if row.status == "pending":
            submitted = _settle(backend, db, session, row, None if row.late else verdict)
        approval = read_approval(db, reach, approval_id)
    if submitted:
        announce_submitted(backend, submitted)
    check_same_decision(
        approval["status"], verdict.approve, None if reach.user_of else approval["decided_by"]
    )
    check_same_edit(approval["approved_arguments"], verdict.arguments)
    return approval


def settle_due(backend: Backend, job: Job) -> None:
    """Expire the approval, unless the customer has answered it with a message."""
    with backend.db.transaction() as db:
        if not (session := take_job(db, job)):
            return
        row = db.execute(approvals.select().filter_by(id=job.key)).one()
        if row.status != "pending":
            # The customer's message has decided it, and that message's turn carries the decision out.
            outcome = _decision(row, row.status, None).as_result()
            call(db, "end_approval", session_pk=session.pk, id=row.id, outcome=outcome)
            return
        verdict = None if row.user_said is None else Verdict(row.user_said, None, "user", "message")
        try:
            submitted = _settle(backend, db, session, row, verdict)
        except InvalidRequest:
            later = call(db, "try_again_at", due_at=row.expires_at, lacked_agent=row.agent)
            put_job(db, session.pk, "approval", row.id, later)
            return
    announce_submitted(backend, submitted)


def _decision(row: sa.Row[Any], status: ApprovalStatus, reason: str | None) -> Decision:
    return Decision(
        id=row.id, tool=row.tool, arguments=row.arguments, status=status, reason=reason, place=row.place
    )


def _settle(
    backend: Backend, db: sa.Connection, session: SessionRow, row: sa.Row[Any], verdict: Verdict | None
) -> Submitted:
    """Mark a pending approval as decided, or as expired if there is no verdict, and submit the turn that follows.

    Raises InvalidRequest, and changes nothing, if this process knows no agent for that turn.
    """
    status: ApprovalStatus = "expired" if verdict is None else "approved" if verdict.approve else "denied"
    reason = verdict.reason if verdict else None
    decision, edit = _decision(row, status, reason), verdict.arguments if verdict else None
    if edit is not None:
        decision = decision.with_arguments(edit)
    (asking,) = find_turns(db, turns.c.id == row.turn_id)
    options = TurnOptions(decision=asdict(decision))
    for name in ("instructions", "added_instructions"):
        if asking.options and name in asking.options:
            options[name] = asking.options[name]
    new = NewTurn(
        session=session.key,
        input=[decision.message()],
        trigger="approval",
        owed=True,
        reply_to=asking.reply_to,
        metadata=asking.metadata,
        options=options,
    )
    new.keep_with(row.agent, session, backend.config)
    submitted = submit_in(backend, db, new, tenant_full=False)
    marks: Json = {"status": status, "reason": reason, "decision_turn_id": new.id, "decided_at": NOW}
    if verdict:
        marks |= {"decided_by": verdict.decided_by, "decided_with": verdict.decided_with}
    if edit is not None:
        marks["approved_arguments"] = edit
    db.execute(approvals.update().filter_by(id=row.id).values(marks))
    if verdict and not due_entry():
        call(db, "audit_users_decision", id=row.id)
    call(db, "end_approval", session_pk=session.pk, id=row.id, outcome=decision.as_result())
    return submitted
