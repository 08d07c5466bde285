"""Finding the sessions that have messages past their agent's limit, and erasing those with every copy."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import HistoryTampered
from turnlane.db.functions import sql_function
from turnlane.db.pool import call
from turnlane.db.rows import read_first
from turnlane.features.sessions.erasing import is_spared
from turnlane.features.sessions.redaction import rewrite_history
from turnlane.queue.backend import Backend
from turnlane.queue.past_states import state_after_turn
from turnlane.queue.records import forget_draft
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import messages, sessions, turns

_BATCH = 500
_MOST_LATE = timedelta(days=1)


@dataclass
class _Walk:
    """A worker's progress through all sessions, which it looks at one batch at a time."""

    after_pk: int = 0
    # When the next walk begins, by time.monotonic().
    due: float = 0


@cache
def _walk_of(_backend: Backend) -> _Walk:
    return _Walk()


def forget_old_messages(backend: Backend) -> bool:
    """Look at the next batch of sessions, and erase what is too old in them. Returns whether more sessions follow."""
    agents = backend.config.agents.items()
    limits = {name: timedelta(days=days) for name, agent in agents if (days := agent.keep_messages_days)}
    walk = _walk_of(backend)
    if not limits or time.monotonic() < walk.due:
        return False
    agent = sa.func.coalesce(sessions.c.agent, backend.config.default_agent).label("agent")
    oldest = sa.case((agent.in_(limits), sql_function.oldest_kept(sessions.c.pk))).label("oldest")
    batch = (
        sa.select(sessions.c.pk, agent, oldest).where(sessions.c.pk > walk.after_pk).order_by(sessions.c.pk)
    )
    with backend.db.connect() as db:
        rows = db.execute(batch.limit(_BATCH)).all()
    if len(rows) == _BATCH:
        walk.after_pk = rows[-1].pk
    else:
        pause = min(map(_lateness, limits.values())) / 12
        walk.after_pk, walk.due = 0, time.monotonic() + pause.total_seconds()
    now, damaged = datetime.now(UTC), None
    for row in rows:
        if row.oldest and row.oldest < now - limits[row.agent] - _lateness(limits[row.agent]) / 2:
            try:
                _forget_before(backend, row.pk, now - limits[row.agent])
            except HistoryTampered as error:
                damaged = error
    if damaged:
        raise damaged
    return len(rows) == _BATCH


def _lateness(limit: timedelta) -> timedelta:
    """How long after its limit a message may still be there.

    Each erasure costs a session its summary and its framework's record, so it waits to take many messages at once.
    """
    return min(limit / 10, _MOST_LATE)


def _forget_before(backend: Backend, session_pk: int, moment: datetime) -> None:
    """Erase a session's turns and messages from before the moment.

    A session in which anything is under way, or waits for a person, is left for a later pass.
    """
    idle = sessions.select().where(
        sessions.c.pk == session_pk, sessions.c.priority == 0, sessions.c.ready_at.is_(None), ~is_spared()
    )
    with backend.db.transaction() as db:
        if not (
            session := read_first(db, SessionRow, idle.with_for_update(key_share=True, skip_locked=True))
        ):
            return
        own = turns.c.session_pk == session.pk
        first_kept = (
            sa.select(sa.func.min(turns.c.seq)).where(own, turns.c.finished_at >= moment).scalar_subquery()
        )
        last = db.scalar(sa.select(sa.func.coalesce(first_kept - 1, session.last_seq))) or 0
        if db.scalar(sa.select(sa.exists().where(own, turns.c.seq == last))):
            state = jsonio.dumps(state_after_turn(db, session, last))
            call(db, "forget_turns", session_pk=session.pk, last_seq=last, state=state)
        # A fork's copies have no turn here.
        is_old = sa.case(
            (messages.c.turn_seq == 0, messages.c.created_at < moment), else_=messages.c.turn_seq <= last
        )
        rewrite_history(db, backend.signer, session, is_old, None)
        forget_draft(db, session.pk)
