"""A session's state as it was after an earlier turn.

A turn holds a whole `state`, a `state_delta` from the state before it, both, or neither if nothing changed.
"""

import sqlalchemy as sa

from turnlane.core.json_delta import apply_delta
from turnlane.core.jsonio import Json
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import turns


def state_after_turn(db: sa.Connection, session: SessionRow, seq: int) -> Json:
    earlier = (turns.c.session_pk == session.pk) & (turns.c.seq <= seq)
    whole = sa.select(turns.c.seq, turns.c.state).where(earlier, turns.c.state.is_not(None))
    first, state = db.execute(whole.order_by(turns.c.seq.desc()).limit(1)).first() or (0, {})
    deltas = sa.select(turns.c.state_delta).where(
        earlier, turns.c.seq >= first, turns.c.state_delta.is_not(None)
    )
    for delta in db.scalars(deltas.order_by(turns.c.seq)):
        state = apply_delta(state, delta)
    return dict(state)
