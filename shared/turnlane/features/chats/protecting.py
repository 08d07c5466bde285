"""A visitor's edit must not remove what the backend or the staff have put in a session."""

import sqlalchemy as sa

from turnlane.core.errors import Forbidden
from turnlane.queue.past_states import state_after_turn
from turnlane.queue.replace import leaving_with
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import sessions, turns
from turnlane.queue.turns import TurnRow, find_turns


def check_browser_may_replace(db: sa.Connection, session: SessionRow, first: TurnRow) -> None:
    leaving = leaving_with(first)
    if session.paused or _has_others_turn(db, leaving) or _undoes_set_state(db, session, first.seq):
        raise Forbidden("This message can no longer be changed. Send a new one.", code="not_replaceable")


def _has_others_turn(db: sa.Connection, leaving: sa.ColumnElement[bool]) -> bool:
    others = (turns.c.kind != "reply") | turns.c.handoff | turns.c.skipped.is_not(None)
    others |= turns.c.trigger != "message"
    if db.scalar(sa.select(sa.exists().where(leaving, others))):
        return True
    # A chat's turns hold only what a page may send.
    submitted = find_turns(db, leaving, turns.c.options["chat"].as_string().is_(None))
    return any(message["role"] != "user" for turn in submitted for message in turn.input)


def _undoes_set_state(db: sa.Connection, session: SessionRow, first_seq: int) -> bool:
    """Whether the state was set from outside after that turn began."""
    # Replaced turns count: the state that one of them found has passed to its replacement.
    found = sa.select(turns.c.seq, turns.c.state_before, turns.c.replaces, turns.c.finished_at)
    rows = db.execute(found.where(turns.c.session_pk == session.pk, turns.c.seq >= first_seq)).all()
    # A replacement sets the state too, when it takes it back.
    later = [row for row in rows if row.seq > first_seq and row.state_before is not None and not row.replaces]
    if any(row.state_before != state_after_turn(db, session, row.seq - 1) for row in later):
        return True
    if db.scalar(sa.select(sessions.c.state_on_turn).where(sessions.c.pk == session.pk)):
        return False
    # One that has not ended will take a state that was set before it.
    takes_it = any(row.finished_at is None and (row.replaces or row.seq == first_seq) for row in rows)
    return not takes_it and session.state != state_after_turn(db, session, session.last_seq)
