"""A session's stored messages: building rows, loading them and signing them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import message_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.sent import iso
from turnlane.core.signing import SignedMessage, Signer
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import messages, sessions


class TurnMessages(NamedTuple):
    turn_id: str
    seq: int
    messages: list[Message]
    # How many messages the turn has stored before these.
    first: int = 0


class NewMessages(NamedTuple):
    """The arguments of the SQL function store_messages."""

    rows: str
    seal: str | None


class LoadedHistory(NamedTuple):
    epoch: int
    seal: str | None
    rows: list[SignedMessage]


def new_messages(
    signer: Signer, session: str, position: int, parts: Iterable[TurnMessages]
) -> NewMessages | None:
    """Rows that continue the history after `position`. None if there is nothing to store."""
    rows = []
    for turn_id, seq, turn_messages, first in parts:
        for index, message in enumerate(turn_messages, first):
            position += 1
            rows.append(
                {
                    "position": position,
                    "id": message_id(turn_id, index),
                    "turn_id": turn_id,
                    "turn_seq": seq,
                    "message": message,
                    "signature": signer.sign(session, position - 1, position, message),
                }
            )
    return NewMessages(jsonio.dumps(rows), signer.seal(session, position)) if rows else None


def load_history(db: sa.Connection, session_pk: int, after: int = 0) -> LoadedHistory | None:
    """The messages after a position, with the epoch and seal of the same moment. None if erased."""
    later = (messages.c.session_pk == sessions.c.pk) & (messages.c.position > after)
    rows = db.execute(
        sa.select(
            sessions.c.epoch, sessions.c.seal, messages.c.position, messages.c.message, messages.c.signature
        )
        .select_from(sessions.outerjoin(messages, later))
        .where(sessions.c.pk == session_pk)
        .order_by(messages.c.position)
    ).all()
    if not rows:
        return None
    signed = [SignedMessage(*row[2:]) for row in rows if row.position is not None]
    return LoadedHistory(rows[0].epoch, rows[0].seal, signed)


def load_verified(db: sa.Connection, signer: Signer, session: SessionRow) -> list[SignedMessage]:
    """Whoever signs stored messages again checks them first, or an edit would come out genuine."""
    history = load_history(db, session.pk)
    if history is None:
        return []
    signer.verify(session.signed_name, history.rows, history.seal)
    return history.rows


def sign_history(db: sa.Connection, signer: Signer, session: SessionRow, rows: list[SignedMessage]) -> int:
    """Make `rows`, a locked session's whole history, carry the first key's signatures. Returns how many changed."""
    name, previous, changed = session.signed_name, 0, {}
    for position, message, signature in rows:
        if (current := signer.sign(name, previous, position, message)) != signature:
            changed[position] = current
        previous = position
    if changed and signer.enabled:
        arrays = (
            sa.literal(list(changed), sa.ARRAY(sa.Integer)),
            sa.literal(list(changed.values()), sa.ARRAY(sa.Text)),
        )
        new = sa.func.unnest(*arrays).table_valued("at", "signed").render_derived()
        this_row = (messages.c.session_pk == session.pk) & (messages.c.position == new.c.at)
        db.execute(messages.update().where(this_row).values(signature=new.c.signed))
    end = {"last_position": previous, "seal": signer.seal(name, previous)}
    db.execute(sessions.update().where(sessions.c.pk == session.pk).values(end))
    return len(changed)


def last_messages(db: sa.Connection, session_pk: int) -> list[Message]:
    """Enough to show which tool calls are open: more than any model makes at once."""
    query = sa.select(messages.c.message).where(messages.c.session_pk == session_pk)
    return list(db.scalars(query.order_by(messages.c.position.desc()).limit(256)))[::-1]


def message_json(row: sa.Row[Any]) -> Json:
    return {"id": row.id, "turn_id": row.turn_id, "created_at": iso(row.created_at), "message": row.message}
