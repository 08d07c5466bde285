"""Retrying a failed or cancelled turn without storing its message twice, and hurrying one that waits to retry."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner
from turnlane.core.messages import Message
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.core.turn_options import TurnOptions
from turnlane.db.functions import sql_function
from turnlane.db.pool import call
from turnlane.queue.backend import Backend
from turnlane.queue.idempotency import Once, fingerprint
from turnlane.queue.sessions import SessionRow
from turnlane.queue.submit import NewTurn, Submitted, announce_submitted, submit_in
from turnlane.queue.tables import idempotency_keys, messages, turns
from turnlane.queue.turns import (
    TurnRow,
    check_not_replaced,
    find_turns,
    lock_session_of_turn,
    read_turn,
)

# Conditions on a turn that ended without a reply. See unanswered.sql.
IS_UNANSWERED = sql_function.is_unanswered(sa.literal_column("turns"), type_=sa.Boolean)
WAS_ANSWERED = sql_function.was_answered(sa.literal_column("turns"), True, type_=sa.Boolean)


def retry(backend: Backend, owner: Owner, turn_id: str, idempotency_key: str | None = None) -> EncodedTurn:
    """Submit the turn's input again. Asking twice gives the same new turn."""
    tenant_full = backend.is_full(owner.tenant)
    with backend.db.transaction() as db:
        session, turn = lock_session_of_turn(db, owner, turn_id)
        once = Once(db, session.pk, idempotency_key, fingerprint("retry", turn_id))
        if once.earlier:
            return read_turn(db, owner, once.earlier)
        check_not_replaced(turn)
        if turn.status not in (TurnStatus.FAILED, TurnStatus.CANCELLED):
            message = f"Only a failed or cancelled turn can be retried. This one is {turn.status}."
            raise Conflict(message, code="not_retryable")
        turn = _turn_with_reply(db, turn)
        if earlier := db.scalar(
            sa.select(idempotency_keys.c.result).filter_by(session_pk=session.pk, key=_key_of(turn))
        ):
            once.remember(session.pk, earlier)
            return read_turn(db, owner, earlier)
        is_message = turn.kind == "reply" and turn.trigger == "message"
        if is_message and db.scalar(sa.select(WAS_ANSWERED).where(turns.c.id == turn.id)):
            message = "This message has been answered since, so a retry would answer it twice."
            raise Conflict(message, code="already_answered")
        if pause_prevents_retry(session, turn.kind, turn.owed):
            message = "This session is paused, so the agent would not answer. Resume it, and then retry."
            raise Conflict(message, code="session_paused")
        submitted = retry_in(backend, db, session, turn, tenant_full)
        once.remember(session.pk, submitted.turn.id)
    return announce_submitted(backend, submitted)


def retry_in(
    backend: Backend, db: sa.Connection, session: SessionRow, turn: TurnRow, tenant_full: bool
) -> Submitted:
    """Submit the retry in the caller's transaction, which has locked the session and checked the turn."""
    answers = "answers" in (turn.options or {})
    resumes = None if answers else _kept_at_end(db, session, turn)
    new = NewTurn(
        session=session.key,
        input=[] if resumes or answers else _whole_input(db, turn),
        kind=turn.kind,
        # After a later handoff the session's present agent answers, and the session stays with it.
        on_busy="enqueue",
        reply_to=turn.reply_to,
        metadata=turn.metadata,
        options=_options_to_send(db, turn, resumes),
        owed=turn.owed,
        root_id=turn.root_id,
        trigger=turn.trigger,
        idempotency_key=_key_of(turn),
    )
    new.keep_with(turn.agent, session, backend.config)
    return submit_in(backend, db, new, tenant_full)


def _key_of(turn: TurnRow) -> str:
    """The idempotency key of its one retry. No client's key can hold a newline."""
    return f"\nretry {turn.id}"


def pause_prevents_retry(session: SessionRow, kind: str, owed: bool) -> bool:
    """Whether a pause would skip the retry, of which a turn has only one. Appends and owed turns are not skipped."""
    return session.paused and kind == "reply" and not owed


def try_now(backend: Backend, owner: Owner, turn_id: str) -> EncodedTurn:
    """End the wait after a failed attempt. Any other turn is returned as it is."""
    with backend.db.transaction() as db:
        session, turn = lock_session_of_turn(db, owner, turn_id)
        last_id = turn.merged_into or turn.id
        waiting = turns.update().where(
            turns.c.session_pk == session.pk,
            turns.c.seq >= session.head_seq,
            (turns.c.id == last_id) | (turns.c.merged_into == last_id),
            turns.c.status == TurnStatus.QUEUED,
            turns.c.waiting_for == "retry",
        )
        if db.execute(waiting.values(not_before=None)).rowcount:
            call(db, "release_session", session_pk=session.pk, head_seq=session.head_seq)
        result = read_turn(db, owner, turn_id)
    backend.wake(session.hash, session.pk)
    return result


def _turn_with_reply(db: sa.Connection, turn: TurnRow) -> TurnRow:
    """The turn that was to get the reply: the last of a merged group, which is retried as a whole."""
    if turn.merged_into is None:
        return turn
    last = find_turns(db, turns.c.id == turn.merged_into)[0]
    if last.on_busy == "interrupt":
        raise Conflict(f"This turn's input has moved to turn {turn.merged_into}.", code="not_retryable")
    return last


def _whole_input(db: sa.Connection, turn: TurnRow) -> list[Message]:
    if not turn.input:
        roots = find_turns(db, turns.c.id == turn.root_id, turns.c.skipped.is_distinct_from("forgotten"))
        if not roots:
            raise Conflict("This turn's input has been erased.", code="not_retryable")
        turn = roots[0]
    merged = sa.select(turns.c.input).where(
        turns.c.session_pk == turn.session_pk, turns.c.seq < turn.seq, turns.c.merged_into == turn.id
    )
    # An interrupt's input already has those of the turns that it ended.
    earlier = db.scalars(merged.order_by(turns.c.seq)) if turn.on_busy == "merge" else ()
    return [message for part in (*earlier, turn.input) for message in part]


def _options_to_send(db: sa.Connection, turn: TurnRow, resumes: tuple[int, int] | None) -> TurnOptions:
    """The turn's options for its retry. The preamble is left out if the history has it already."""
    options = turn.options.copy() if turn.options else TurnOptions()
    options.pop("resumes", None)
    options.pop("moved_in", None)
    if resumes:
        options["resumes"] = resumes
    stored = sa.exists().where(messages.c.session_pk == turn.session_pk, messages.c.turn_id == turn.id)
    if "preamble" in options and db.scalar(sa.select(stored)):
        del options["preamble"]
    return options


def _kept_at_end(db: sa.Connection, session: SessionRow, turn: TurnRow) -> tuple[int, int] | None:
    """How many input messages and tool messages of this turn the history ends with, if it does.

    The retry then goes on from them, and does not store them again. This is the option `resumes`.
    """
    if session.ready_at or session.agent != turn.agent:
        return None
    at_end = (messages.c.session_pk == session.pk) & (messages.c.position == session.last_position)
    wrote_last = turns.c.id == sa.select(messages.c.turn_id).where(at_end).scalar_subquery()
    for last in find_turns(db, wrote_last, turns.c.root_id == turn.root_id):
        if last.status != TurnStatus.COMPLETED and last.output:
            own_input = len(_whole_input(db, last)) if last.input else 0
            inputs, calls = (last.options or {}).get("resumes", (own_input, 0))
            return inputs, calls + len(last.output)
    return None
