"""What the session's ended turns and its history say: whether the customer's messages have replies."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.jsonio import Json
from turnlane.core.messages import open_tool_calls, text_of
from turnlane.core.turn import TurnStatus
from turnlane.db.rows import read_first
from turnlane.features.approvals.reading import pending_approvals
from turnlane.features.callbacks.deliveries import was_delivered
from turnlane.features.diagnosis.types import Finding
from turnlane.features.diagnosis.wording import count, finding
from turnlane.features.handovers.tables import handover
from turnlane.features.inbox.tables import was_dismissed
from turnlane.queue.history import last_messages
from turnlane.queue.retry import IS_UNANSWERED, pause_prevents_retry
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import messages, turns


class _Ended(NamedTuple):
    id: str
    seq: int
    kind: str
    status: TurnStatus
    owed: bool
    skipped: str | None
    error: Json | None
    attempts: int
    incomplete: str | None
    options: Json | None
    approvals: list[list[str]] | None
    reply_to: str | None
    handover: str | None
    finished_at: datetime


def _latest(db: sa.Connection, *where: sa.ColumnElement[bool]) -> _Ended | None:
    columns = (handover if name == handover.name else turns.c[name] for name in _Ended._fields)
    return read_first(db, _Ended, sa.select(*columns).where(*where).order_by(turns.c.seq.desc()).limit(1))


def find(db: sa.Connection, session: SessionRow) -> Finding:
    # Notes and events are system messages. They neither ask nor answer anything.
    spoken = messages.c.message["role"].astext.not_in(("system", "developer"))
    newest = messages.select().where(messages.c.session_pk == session.pk, spoken)
    last = db.execute(newest.order_by(messages.c.position.desc()).limit(1)).first()
    since_then = sa.and_(
        turns.c.session_pk == session.pk,
        turns.c.seq >= (last.turn_seq if last else 0),
        turns.c.replaced_by.is_(None),
        turns.c.merged_into.is_(None),
    )
    # A person's reply that was cancelled has been withdrawn, and asks for nothing.
    withdrawn = (turns.c.kind == "append") & (turns.c.status == TurnStatus.CANCELLED)
    if stopped := _latest(db, since_then, turns.c.status != TurnStatus.COMPLETED, ~withdrawn, IS_UNANSWERED):
        return _of_stopped(session, stopped)
    if last is None:
        return finding("no_messages", "Nobody has written in this session.")
    # A fork's copied messages have no turn.
    turn = _latest(db, since_then, turns.c.seq == last.turn_seq)
    about = partial(finding, turn_id=turn and turn.id, since=last.created_at)
    if turn and turn.approvals and pending_approvals(db, session.pk):
        # The findings about approvals take this one's place.
        return about("answered")
    if open_tool_calls(recent := last_messages(db, session.pk)):
        calls = next(message["tool_calls"] for message in reversed(recent) if message.get("tool_calls"))
        names = ", ".join(call["function"]["name"] for call in calls)
        return about("tool_result", f"The agent asked for {names}, and still lacks a result.")
    if last.message["role"] != "assistant":
        return about(*_why_unanswered(session, turn), actions=["answer"] if turn and turn.skipped else [])
    if turn and turn.kind == "reply" and not text_of(last.message):
        return about("empty_reply", turn.incomplete and f"The model stopped for: {turn.incomplete}")
    if turn and "as_reply" in (turn.options or {}) and not turn.reply_to:
        return about(
            "reply_not_sent",
            "It had no callback URL. The customer sees it only if your application reads the session.",
        )
    if turn and turn.handover is not None and session.paused:
        return about("handover", turn.handover, "It stays silent until you resume.")
    event = _latest(db, since_then, turns.c.seq > last.turn_seq, turns.c.kind == "reply")
    if event and not event.skipped and not session.paused:
        return finding(
            "silent", "The customer's last message has a reply.", turn_id=event.id, since=event.finished_at
        )
    return about(
        "paused" if session.paused else "answered",
        "The agent stays silent until you resume." if session.paused else None,
        _how_it_left(db, turn),
        f"The reply stopped short: {turn.incomplete}" if turn and turn.incomplete else None,
    )


def find_approvals(db: sa.Connection, session: SessionRow) -> Iterator[Finding]:
    pending = pending_approvals(db, session.pk)
    for decider in ("staff", "user"):
        if theirs := [approval for approval in pending if approval["by"] == decider]:
            tools = ", ".join(dict.fromkeys(approval["tool"] for approval in theirs))
            yield finding(
                f"{decider}_approval",
                f"The agent asked to call {tools}, and continues once that is decided.",
                turn_id=theirs[0]["turn_id"],
                since=theirs[0]["created_at"],
            )


def find_earlier_failures(db: sa.Connection, session: SessionRow, but: str | None) -> Iterator[Finding]:
    """Report failed turns that nobody has dealt with.

    A reply to a later message does not answer them, since the agent never saw their input.
    """
    failed = (turns.c.session_pk == session.pk) & (turns.c.status == TurnStatus.FAILED) & IS_UNANSWERED
    failed &= turns.c.id.is_distinct_from(but) & ~was_dismissed(session.pk, turns.c.id)
    if turn := _latest(db, failed):
        others = db.execute(sa.select(sa.func.count()).where(failed)).scalar_one() - 1
        yield finding(
            "earlier_turn_failed",
            f"Turn {turn.seq} failed: {_error_of(turn)}",
            f"So did {count(others, 'turn')} before it" if others else None,
            "Retry it if it still needs an answer, or reply as a person.",
            turn_id=turn.id,
            since=turn.finished_at,
        )


def _of_stopped(session: SessionRow, turn: _Ended) -> Finding:
    must_resume = pause_prevents_retry(session, turn.kind, turn.owed)
    return finding(
        f"turn_{turn.status}",
        _error_of(turn),
        f"It ended after {count(turn.attempts, 'attempt')}" if turn.attempts else "It had not started.",
        "To retry it, resume the agent first." if must_resume else None,
        turn_id=turn.id,
        since=turn.finished_at,
        actions=[] if must_resume else ["retry"],
    )


def _error_of(turn: _Ended) -> str | None:
    return turn.error["message"] if turn.error else None


def _why_unanswered(session: SessionRow, turn: _Ended | None) -> tuple[str, str]:
    if session.paused:
        return "needs_person", "The agent stays silent until you resume."
    if turn and turn.skipped:
        return "skipped", "Reply as a person, or have the agent answer it."
    if turn and turn.kind == "reply":
        return "empty_reply", "Its turn completed with no text."
    return "not_asked", "The last message was stored without calling the agent."


def _how_it_left(db: sa.Connection, turn: _Ended | None) -> str:
    if not (turn and turn.reply_to):
        return "There is no callback, so your application has to fetch the reply."
    if turn.kind == "append" and "as_reply" not in (turn.options or {}):
        return "It was appended without as_reply, so its callback has the text in input and no output_text."
    # A callback that has not arrived is a finding of its own, and an old one may have been deleted.
    return "The reply is stored" + (
        ", and its callback was delivered." if was_delivered(db, turn.id) else "."
    )
