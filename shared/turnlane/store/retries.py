"""What a retry of a failed or cancelled turn must send, so that no message is lost or stored twice."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.messages import Message
from turnlane.core.turn_options import TurnOptions
from turnlane.store.sessions import SessionRow
from turnlane.store.tables import idempotency_keys, messages, turns
from turnlane.store.turns import TurnRow


def turn_with_reply(db: sa.Connection, turn: TurnRow) -> TurnRow:
    """Merged turns are retried together, as the last of them."""
    if turn.merged_into is None:
        return turn
    last = _find(db, turn.session_pk, turn.merged_into) or turn
    if last.on_busy == "interrupt":
        raise Conflict(f"This turn's input has moved to turn {turn.merged_into}.", code="not_retryable")
    return last


def key_of_retry(turn: TurnRow) -> str:
    """No client's idempotency key can hold a newline."""
    return f"\nretry {turn.id}"


def earlier_retry(db: sa.Connection, turn: TurnRow) -> str | None:
    keys = idempotency_keys.c
    query = sa.select(keys.result).where(keys.session_pk == turn.session_pk, keys.key == key_of_retry(turn))
    result: str | None = db.scalar(query)
    return result


def input_to_send(db: sa.Connection, session: SessionRow, turn: TurnRow) -> list[Message]:
    """Nothing, if the history ends with this input and its finished tool calls: the agent goes on from there."""
    unchanged = session.ready_at is None and session.agent == turn.agent
    if unchanged and _ends_with_kept_calls(db, session, turn.root_id):
        return []
    if not turn.input:
        turn = _find(db, session.pk, turn.root_id) or turn
    merged = sa.select(turns.c.input).where(
        turns.c.session_pk == session.pk, turns.c.seq < turn.seq, turns.c.merged_into == turn.id
    )
    # An interrupt's input already has those of the turns that it ended.
    earlier = db.scalars(merged.order_by(turns.c.seq)) if turn.on_busy == "merge" else ()
    return [message for part in (*earlier, turn.input) for message in part]


def options_to_send(db: sa.Connection, turn: TurnRow) -> TurnOptions | None:
    """Without the preamble, once that is in the history."""
    options: TurnOptions | None = turn.options
    if options and "preamble" in options:
        stored = sa.exists().where(messages.c.session_pk == turn.session_pk, messages.c.turn_id == turn.id)
        if db.scalar(sa.select(stored)):
            options = options.copy()
            del options["preamble"]
    return options


def _find(db: sa.Connection, session_pk: int, turn_id: str) -> TurnRow | None:
    return db.execute(turns.select().where(turns.c.session_pk == session_pk, turns.c.id == turn_id)).first()


def _ends_with_kept_calls(db: sa.Connection, session: SessionRow, root_id: str) -> bool:
    kept = sa.exists().where(
        messages.c.session_pk == session.pk,
        messages.c.position == session.last_position,
        turns.c.id == messages.c.turn_id,
        turns.c.root_id == root_id,
        turns.c.status != "completed",
        turns.c.output.is_not(None),
    )
    return bool(db.scalar(sa.select(kept)))
