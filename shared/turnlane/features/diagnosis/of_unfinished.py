"""What the session's first unfinished turn is waiting for."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.jsonio import Json
from turnlane.core.turn import TurnStatus
from turnlane.db.functions import sql_function
from turnlane.db.rows import read_first
from turnlane.features.diagnosis.types import Finding
from turnlane.features.diagnosis.wording import count, finding
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import sessions, turns
from turnlane.queue.turns import is_persons_reply

_WHY = sql_function.why_unfinished(sa.literal_column("turns"), sa.literal_column("sessions"))
_HEAD = sa.select(turns, _WHY.label("why")).join_from(turns, sessions)


class _Head(NamedTuple):
    id: str
    kind: str
    owed: bool
    status: TurnStatus
    attempts: int
    last_error: Json | None
    not_before: datetime | None
    created_at: datetime
    why: Json


def find(db: sa.Connection, session: SessionRow) -> Finding | None:
    unfinished = sa.and_(
        turns.c.session_pk == session.pk, turns.c.seq >= session.head_seq, turns.c.finished_at.is_(None)
    )
    if (turn := read_first(db, _Head, _HEAD.where(unfinished).order_by(turns.c.seq).limit(1))) is None:
        return None
    by_person = sa.func.bool_or(is_persons_reply(turns) & (turns.c.id != turn.id))
    groups, holds_reply = db.execute(
        sa.select(sa.func.count(), by_person).where(unfinished, turns.c.merged_into.is_(None))
    ).one()
    behind = groups - 1
    code, detail = _reason(turn)
    # A pause does not stop an append, or a call that was approved.
    is_skippable = turn.kind == "reply" and not turn.owed
    pause_helps = holds_reply and is_skippable and not session.paused and code != "no_worker"
    return finding(
        code,
        detail,
        f"Queued behind it: {count(behind, 'turn')}" if behind > 0 else None,
        "A person's reply is not sent until this turn ends." if holds_reply else None,
        "Pause the agent to send it now." if pause_helps else None,
        turn_id=turn.id,
        since=turn.created_at,
        next_attempt_at=turn.not_before if code in ("retry", "merge", "rate_limit", "budget") else None,
        actions=["try-now", "cancel"] if code == "retry" else ["cancel"],
    )


def _reason(turn: _Head) -> tuple[str, str | None]:
    agent, error = turn.why["agent"], turn.last_error["message"] if turn.last_error else None
    if turn.status == TurnStatus.RUNNING and not turn.why["is_abandoned"]:
        return "running", error and f"This is attempt {turn.attempts}. The last one failed: {error}"
    if turn.why["lacks_worker"]:
        lack = f"No live worker has the agent {agent}. Start one whose turnlane.toml has it."
        return "no_worker", f"{lack if agent else 'Start a worker.'} The turn is kept until then."
    if turn.status == TurnStatus.RUNNING:
        return "worker_lost", "Another worker is about to take the turn over."
    match turn.why["waiting_for"]:
        case "retry" if not error:
            return "retry", "Memory that the turn changed was changed meanwhile, so it runs again."
        case "retry":
            return "retry", f"Attempt {turn.attempts} failed: {error}"
        case "merge":
            return "merge", "Messages close together get one reply."
        case "file":
            return "file", "The customer's file is being downloaded or transcribed."
        case "rate_limit":
            return "rate_limit", f"The agent {agent} has used its requests_per_minute."
        case "budget":
            return "budget", "The turn goes on when an operator raises the budget, or the month turns."
        case "tenant_limit":
            return "tenant_limit", "This tenant already runs as many turns at once as it may."
    return "free_slot", "The next worker with room takes it. If this lasts, add workers."
