"""Removing text from every place that holds a copy: a session's history, its branches', its turns and its replays."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict, NotFound
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, last_assistant_text
from turnlane.core.signing import Signer
from turnlane.core.step import StepStatus
from turnlane.core.turn import FINAL
from turnlane.db.pool import call
from turnlane.db.rows import read_all
from turnlane.features.sessions.copies import holds_copy, messages_of, related_turns
from turnlane.features.sessions.erasing import with_children
from turnlane.queue.backend import Backend
from turnlane.queue.history import load_verified, sign_history
from turnlane.queue.records import forget_draft, redact_records
from turnlane.queue.sessions import SessionRow, get_session
from turnlane.queue.tables import messages, sessions, steps, turns
from turnlane.queue.turns import TurnRow

_MADE_FROM_THE_TEXT = {"output_json": None, "question": None}


def delete_message(backend: Backend, key: SessionKey, message_id: str) -> None:
    with backend.db.transaction() as db:
        redact_message(db, backend.signer, get_session(db, key, lock=True), message_id, None)


def redact_message(
    db: sa.Connection, signer: Signer, origin: SessionRow, message_id: str, rest: Message | None
) -> None:
    """Replace a message of the locked `origin` with what is left of it, or remove it."""
    named = messages.c.id == message_id
    row = db.execute(messages.select().where(messages.c.session_pk == origin.pk, named)).first()
    if row is None:
        raise NotFound("There is no such message in this session.", code="message_not_found")
    _rewrite_histories(db, signer, origin, named, rest)
    # Message ids count a turn's messages, so a removed one leaves a mark in its place.
    left = rest or {"role": row.message["role"], "content": "", "deleted": True}
    related = related_turns(db, origin.pk, row.turn_id)
    holders = [turn for turn in related if turn.id == row.turn_id or holds_copy(turn, row.message)]
    for turn in holders:
        copies = messages_of(turn)
        if turn.id == row.turn_id:
            index = int(message_id.rpartition("_")[2])
            copies[index : index + 1] = [left]
        else:
            copies = [left if copy == row.message else copy for copy in copies]
        _rewrite_messages(db, turn, copies)
    _forget_errors(db, related, holders, "A message of this turn was deleted.")


def redact_turn(db: sa.Connection, signer: Signer, origin: SessionRow, turn: TurnRow) -> None:
    """Leave nothing of a finished turn but its place in the queue, its status and its usage."""
    _rewrite_histories(db, signer, origin, messages.c.turn_id == turn.id, None)
    related, deleted = related_turns(db, origin.pk, turn.id), messages_of(turn)
    holders = [turn]
    for other in related:
        if other.id != turn.id and (held := [each for each in deleted if holds_copy(other, each)]):
            marked = [
                {"role": each["role"], "content": "", "deleted": True} if each in held else each
                for each in messages_of(other)
            ]
            _rewrite_messages(db, other, marked)
            holders.append(other)
    _rewrite_turn(db, turn, {"options": None, "output_text": None, "input": [], "output": [], "metadata": {}})
    _forget_errors(db, related, holders, "The response was deleted.")


def _rewrite_messages(db: sa.Connection, turn: TurnRow, copies: list[Message]) -> None:
    if turn.status not in FINAL:
        message = f"Turn {turn.id} is about to send this message again. Wait for it, or cancel it."
        raise Conflict(message, code="session_busy", retry_after=1)
    input_at = len((turn.options or {}).get("preamble", ()))
    output = copies[input_at + len(turn.input) :]
    values: Json = {"input": copies[input_at : input_at + len(turn.input)], "output": output or turn.output}
    if turn.options and input_at:
        values["options"] = turn.options | {"preamble": copies[:input_at]}
    if turn.options and "resume" in turn.options:
        values["options"] = {
            name: value for name, value in values.get("options", turn.options).items() if name != "resume"
        }
    _rewrite_turn(db, turn, values | {"output_text": last_assistant_text(output)})


def _forget_errors(db: sa.Connection, related: list[TurnRow], holders: list[TurnRow], wording: str) -> None:
    """Replace the error messages that may quote the deleted text, and run the features' hooks for those turns.

    A model server's refusal or an agent's exception can repeat a turn's input.
    """
    held = {turn.id for turn in holders}
    # The last of merged turns, and a retry that goes on from the history, fail on input that they do not hold.
    tied = {turn.merged_into for turn in holders} | {turn.root_id for turn in holders}
    for turn in related:
        if turn.id not in held and not (turn.error and tied & {turn.id, turn.root_id}):
            continue
        error = turn.error and turn.error | {"message": wording}
        db.execute(turns.update().where(turns.c.id == turn.id).values(error=error, last_error=None))
        call(db, "on_turn_redacted", session_pk=turn.session_pk, turn_id=turn.id)


def _rewrite_histories(
    db: sa.Connection, signer: Signer, origin: SessionRow, which: sa.ColumnElement[bool], rest: Message | None
) -> None:
    # Its tasks may be erased, and they must be locked before anything locks its key, as in an erasure.
    with_children(db, origin)
    related = (sessions.c.pk == origin.pk) | (sessions.c.source_pk == origin.pk)
    has_copy = sa.exists().where(messages.c.session_pk == sessions.c.pk, which)
    holders = sessions.select().where(related, has_copy).order_by(sessions.c.pk)
    for session in read_all(db, SessionRow, holders.with_for_update(key_share=True)):
        if session.worker is not None:
            message = "A response is being made from this history. Wait for it, or cancel it."
            raise Conflict(message, code="session_busy", retry_after=1)
        rewrite_history(db, signer, session, which, rest)


def rewrite_history(
    db: sa.Connection,
    signer: Signer,
    session: SessionRow,
    which: sa.ColumnElement[bool],
    rest: Message | None,
) -> None:
    """Put `rest` in place of those messages of a locked session, or remove them, with all that was made from them."""
    rows = load_verified(db, signer, session)
    change = messages.delete() if rest is None else messages.update().values(message=rest)
    changed = set(
        db.scalars(change.where(messages.c.session_pk == session.pk, which).returning(messages.c.position))
    )
    if changed:
        if rest is None:
            rows = [row for row in rows if row.position not in changed]
        else:
            rows = [row._replace(message=rest) if row.position in changed else row for row in rows]
        sign_history(db, signer, session, rows)
        redact_records(db, signer, session, min(changed), [row.message for row in rows])
        # The summary may repeat what the message said.
        db.execute(sessions.update().where(sessions.c.pk == session.pk).values(window_state=None))
    call(db, "on_history_redacted", session_pk=session.pk)


def _rewrite_turn(db: sa.Connection, turn: TurnRow, values: Json) -> None:
    db.execute(turns.update().where(turns.c.id == turn.id).values(values | _MADE_FROM_THE_TEXT))
    forget_draft(db, turn.session_pk)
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
            pending_effects=None,
            arguments=None,
            error=None,
            name=sa.case((steps.c.kind == "step", ""), else_=steps.c.name),
            status=sa.case(
                (steps.c.status == StepStatus.RUNNING, StepStatus.INTERRUPTED), else_=steps.c.status
            ),
        )
    )
