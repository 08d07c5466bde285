"""Removing text from every place that holds a copy: a session's history, its branches', and the turn."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict, NotFound
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, last_assistant_text
from turnlane.core.signing import Signer
from turnlane.core.step import StepStatus
from turnlane.db.pool import call
from turnlane.db.rows import read_all
from turnlane.queue.history import load_verified, sign_history
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import messages, sessions, steps, turns
from turnlane.queue.turns import TurnRow, find_turns


def redact_message(
    db: sa.Connection, signer: Signer, origin: SessionRow, message_id: str, rest: Message | None
) -> None:
    """Replace a message of the locked `origin` with what is left of it, or remove it."""
    named = messages.c.id == message_id
    row = db.execute(messages.select().where(messages.c.session_pk == origin.pk, named)).first()
    if row is None:
        raise NotFound("There is no such message in this session.", code="message_not_found")
    _rewrite_histories(db, signer, origin, named, rest)
    # A turn that an interrupt cancelled keeps a copy of the input that moved.
    holds_copy = (turns.c.id == row.turn_id) | (
        (turns.c.merged_into == row.turn_id) & (turns.c.status == "cancelled")
    )
    # Message ids count a turn's messages, so a removed one leaves a mark in its place.
    left = rest or {"role": row.message["role"], "content": "", "deleted": True}
    index = int(message_id.rpartition("_")[2])
    for turn in find_turns(db, turns.c.session_pk == origin.pk, holds_copy):
        copies = [*turn.input, *(turn.output or [])]
        if turn.id == row.turn_id:
            copies[index : index + 1] = [left]
        else:
            copies = [left if copy == row.message else copy for copy in copies]
        output = copies[len(turn.input) :]
        values = {"input": copies[: len(turn.input)], "output": output or turn.output}
        _rewrite_turn(db, turn, values | {"output_text": last_assistant_text(output)})


def redact_turn(db: sa.Connection, signer: Signer, origin: SessionRow, turn: TurnRow) -> None:
    """Leave nothing of a finished turn but its place in the queue, its status and its usage."""
    _rewrite_histories(db, signer, origin, messages.c.turn_id == turn.id, None)
    emptied: Json = dict.fromkeys(("options", "output_text", "last_error"))
    # A model server's refusal may quote the input.
    error = turn.error and turn.error | {"message": "The response was deleted."}
    _rewrite_turn(db, turn, emptied | {"input": [], "output": [], "metadata": {}, "error": error})


def _rewrite_histories(
    db: sa.Connection, signer: Signer, origin: SessionRow, which: sa.ColumnElement[bool], rest: Message | None
) -> None:
    related = (sessions.c.pk == origin.pk) | (sessions.c.source_pk == origin.pk)
    has_copy = sa.exists().where(messages.c.session_pk == sessions.c.pk, which)
    holders = sessions.select().where(related, has_copy).order_by(sessions.c.pk)
    for session in read_all(db, SessionRow, holders.with_for_update(key_share=True)):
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
        db.execute(sessions.update().where(sessions.c.pk == session.pk).values(window_state=None))


def _rewrite_turn(db: sa.Connection, turn: TurnRow, values: Json) -> None:
    db.execute(turns.update().where(turns.c.id == turn.id).values(values | {"output_json": None}))
    # The last of merged turns has the steps of them all.
    roots = sa.select(turns.c.root_id).where(turns.c.id.in_([turn.id, turn.merged_into or turn.id]))
    # Any of them may quote the text. They keep their keys, so that a retry still does not run them again.
    db.execute(
        steps.update()
        .where(steps.c.session_pk == turn.session_pk, steps.c.root_id.in_(roots))
        .values(
            result=None,
            changes=None,
            effects=None,
            error=None,
            name=sa.case((steps.c.kind == "step", ""), else_=steps.c.name),
            status=sa.case(
                (steps.c.status == StepStatus.RUNNING, StepStatus.INTERRUPTED), else_=steps.c.status
            ),
        )
    )
    call(db, "on_turn_redacted", turn_id=turn.id)
