"""Removing text from every place that holds a copy: histories, the turn, and its delivery."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, last_assistant_text
from turnlane.core.signing import Signer
from turnlane.core.times import iso
from turnlane.store.delivery_tables import deliveries
from turnlane.store.history import load_verified, sign_history
from turnlane.store.sessions import SessionRow
from turnlane.store.tables import messages, sessions, turns
from turnlane.store.turns import TURN_JSON, TurnRow


def redact_message(
    db: sa.Connection, signer: Signer, root: SessionRow, message_id: str, rest: Message | None
) -> None:
    """Replace a message of the locked `root` with what is left of it, or remove it."""
    named = messages.c.id == message_id
    row = db.execute(messages.select().where(messages.c.session_pk == root.pk, named)).one()
    _rewrite_histories(db, signer, root, named, rest)
    # A turn that an interrupt cancelled keeps a copy of the input that moved.
    holds_copy = (turns.c.id == row.turn_id) | (
        (turns.c.merged_into == row.turn_id) & (turns.c.status == "cancelled")
    )
    # Message ids count a turn's messages, so a removed one leaves a mark in its place.
    left = rest or {"role": row.message["role"], "content": "", "deleted": True}
    index = int(message_id.rpartition("_")[2])
    for turn in db.execute(turns.select().where(turns.c.session_pk == root.pk, holds_copy)).all():
        copies = [*turn.input, *(turn.output or [])]
        if turn.id == row.turn_id:
            copies[index : index + 1] = [left]
        else:
            copies = [left if copy == row.message else copy for copy in copies]
        output = copies[len(turn.input) :]
        values = {"input": copies[: len(turn.input)], "output": output or turn.output}
        _rewrite_turn(db, turn, values | {"output_text": last_assistant_text(output)})


def redact_turn(db: sa.Connection, signer: Signer, root: SessionRow, turn: TurnRow) -> None:
    """Leave nothing of a finished turn but its place in the queue, its status and its usage."""
    _rewrite_histories(db, signer, root, messages.c.turn_id == turn.id, None)
    emptied: Json = dict.fromkeys(("options", "output_text", "last_error"))
    # A model server's refusal may quote the input.
    error = turn.error and turn.error | {"message": "The response was deleted."}
    _rewrite_turn(db, turn, emptied | {"input": [], "output": [], "metadata": {}, "error": error})


def _rewrite_histories(
    db: sa.Connection, signer: Signer, root: SessionRow, which: sa.ColumnElement[bool], rest: Message | None
) -> None:
    related = (sessions.c.pk == root.pk) | (sessions.c.source_pk == root.pk)
    has_copy = sa.exists().where(messages.c.session_pk == sessions.c.pk, which)
    holders = sessions.select().where(related, has_copy).order_by(sessions.c.pk)
    for session in db.execute(holders.with_for_update(key_share=True)).all():
        if session.worker is not None:
            message = "A response is being made from this history. Wait for it, or cancel it."
            raise Conflict(message, code="session_busy", retry_after=1)
        rows = load_verified(db, signer, session)
        change = messages.delete() if rest is None else messages.update().values(message=rest)
        here = (messages.c.session_pk == session.pk) & which
        changed = set(db.scalars(change.where(here).returning(messages.c.position)))
        if rest is None:
            rows = [row for row in rows if row.position not in changed]
        else:
            rows = [row._replace(message=rest) if row.position in changed else row for row in rows]
        sign_history(db, signer, session, rows)
        # The summary may repeat what the message said.
        db.execute(sessions.update().where(sessions.c.pk == session.pk).values(memory=None))


def _rewrite_turn(db: sa.Connection, turn: TurnRow, values: Json) -> None:
    this_turn = turns.c.id == turn.id
    db.execute(turns.update().where(this_turn).values(values))
    if turn.callback_url is not None:
        text = db.scalar(sa.select(TURN_JSON).select_from(turns.join(sessions)).where(this_turn))
        body = f'{{"type":"turn.{turn.status}","timestamp":"{iso(turn.finished_at)}","data":{text}}}'
        db.execute(deliveries.update().where(deliveries.c.turn_id == turn.id).values(body=body))
