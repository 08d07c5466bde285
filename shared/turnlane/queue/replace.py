"""Replacing a turn, to edit or regenerate: it and all later turns leave the history, and the state goes back."""

from dataclasses import replace

import sqlalchemy as sa

from turnlane.core.errors import Conflict, InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, check_tool_results
from turnlane.core.signing import Signer
from turnlane.core.step import StepStatus
from turnlane.core.turn import EncodedTurn
from turnlane.db.functions import sql_function
from turnlane.db.pool import call
from turnlane.queue.backend import Backend
from turnlane.queue.cancel import cancel_unfinished
from turnlane.queue.history import last_messages, load_verified, sign_history
from turnlane.queue.idempotency import Once, fingerprint
from turnlane.queue.past_states import state_after_turn
from turnlane.queue.records import forget_records
from turnlane.queue.sessions import SessionRow, get_session
from turnlane.queue.submit import NewTurn, Submitted, announce_submitted, submit_in
from turnlane.queue.tables import messages, sessions, steps, turns
from turnlane.queue.turns import TurnRow, check_not_replaced, find_turns, read_turn


def replace_turn(backend: Backend, new: NewTurn, turn_id: str) -> EncodedTurn:
    """Submit `new` in that turn's place. If it has no input, it gets that turn's."""
    tenant_full = backend.is_full(new.session.tenant)
    with backend.db.transaction() as db:
        session = get_session(db, new.session, lock=True)
        once = Once(db, session.pk, new.idempotency_key, fingerprint(new.fingerprint(), turn_id))
        if once.earlier:
            return read_turn(db, new.session.owner, once.earlier)
        submitted = replace_in(backend, db, session, replace(new, idempotency_key=None), turn_id, tenant_full)
        once.remember(session.pk, new.id)
    return announce_submitted(backend, submitted)


def replace_in(
    backend: Backend, db: sa.Connection, session: SessionRow, new: NewTurn, turn_id: str, tenant_full: bool
) -> Submitted:
    """Replace the turn in the caller's transaction, which has locked the session. A refusal rolls it all back."""
    group = _group_of(db, session, turn_id)
    first, named = group[0], next((turn for turn in group if turn.id == turn_id), group[0])
    if first.seq > session.head_seq or (new.on_busy == "reject" and session.ready_at):
        message = "A turn of this session has not ended. Wait for it, or cancel it."
        raise Conflict(message, code="session_busy", param="replaces", retry_after=1)
    if new.input:
        earlier = _inputs([turn for turn in group if turn.seq < named.seq])
        # An agent's own address is not kept, since the edit may be for another agent.
        kept = None if group[-1].reply_to_is_default else group[-1].reply_to
        new = replace(new, input=[*earlier, *new.input], reply_to=new.reply_to or kept)
    else:
        new = _regenerated(new, group)
        new.keep_with(group[-1].agent, session, backend.config)

    leaving = leaving_with(first)
    _refuse_running_calls(db, session, leaving)
    if db.scalar(
        sa.select(sa.exists().where(leaving, turns.c.trigger != "message", turns.c.finished_at.is_(None)))
    ):
        # If an owed turn were cancelled here, a promised refund would silently never be paid.
        message = "A turn for an event or a decision has not ended. Wait for it, or cancel it."
        raise Conflict(message, code="session_busy", param="replaces", retry_after=1)
    state = _state_before(db, session, leaving)
    db.execute(turns.update().where(leaving).values(replaced_by=new.id))
    cancelled = cancel_unfinished(db, session) if session.ready_at else []
    call(db, "note_replaced", session_pk=session.pk, by=new.id)
    _cut_history(db, backend.signer, session, first.seq)
    # The summary may mention messages that have left the history.
    back = {"state": state, "state_on_turn": False, "window_state": None}
    db.execute(sessions.update().where(sessions.c.pk == session.pk).values(back))

    if any(message["role"] == "tool" for message in new.input):
        preamble = (new.options or {}).get("preamble", [])
        check_tool_results(last_messages(db, session.pk), [*preamble, *new.input])
    submitted = submit_in(backend, db, replace(new, on_busy="enqueue", replaces=turn_id), tenant_full)
    return submitted._replace(interrupted=cancelled)


def leaving_with(first: TurnRow) -> sa.ColumnElement[bool]:
    """The turns that leave the history if this one is replaced."""
    return (
        (turns.c.session_pk == first.session_pk) & (turns.c.seq >= first.seq) & turns.c.replaced_by.is_(None)
    )


def replaced_ids(backend: Backend, session_pk: int, turn_id: str) -> list[str]:
    """The turns that left the history when this one was submitted."""
    query = sa.select(turns.c.id).where(turns.c.session_pk == session_pk, turns.c.replaced_by == turn_id)
    with backend.db.connect() as db:
        return list(db.scalars(query.order_by(turns.c.seq)))


def _group_of(db: sa.Connection, session: SessionRow, turn_id: str) -> list[TurnRow]:
    """The turns whose inputs got one reply together. A retry that has no input stands for its root."""
    in_session = turns.c.session_pk == session.pk
    if not (found := find_turns(db, in_session, turns.c.id == turn_id)):
        raise InvalidRequest("replaces is not a turn of this session.", param="replaces")
    turn = found[0]
    check_not_replaced(turn, "replaces")
    if not turn.input and turn.root_id != turn.id:
        return _group_of(db, session, turn.root_id)
    last_id = turn.merged_into or turn.id
    group = find_turns(db, in_session, (turns.c.id == last_id) | (turns.c.merged_into == last_id))
    # An interrupt's input already has those of the turns that it ended.
    return group if group[-1].on_busy == "merge" else [turn]


def _inputs(group: list[TurnRow]) -> list[Message]:
    return [message for turn in group for message in turn.input if not message.get("deleted")]


def _regenerated(new: NewTurn, group: list[TurnRow]) -> NewTurn:
    last = group[-1]
    if last.kind != "reply" or not _inputs(group):
        message = "That turn has no input for an agent to answer again. Send an input."
        raise InvalidRequest(message, code="nothing_to_regenerate", param="replaces")
    return replace(
        new,
        input=_inputs(group),
        trigger=last.trigger,
        owed=last.owed,
        options=last.options if last.owed else new.options or last.options,
        metadata=last.metadata if new.metadata is None else new.metadata,
        reply_to=new.reply_to or last.reply_to,
    )


def _refuse_running_calls(db: sa.Connection, session: SessionRow, leaving: sa.ColumnElement[bool]) -> None:
    """Refuse while a leaving turn has a call running. The new turn could not know its result, and would repeat it."""
    running = sa.exists().where(
        steps.c.session_pk == session.pk,
        steps.c.turn_id.in_(sa.select(turns.c.id).where(leaving)),
        steps.c.kind == "tool",
        sql_function.step_status(sa.literal_column("steps")) == StepStatus.RUNNING,
    )
    if db.scalar(sa.select(running)):
        message = "A tool call of a turn that would be replaced is still running. Try again when it ends."
        raise Conflict(message, code="session_busy", param="replaces", retry_after=1)


def _state_before(db: sa.Connection, session: SessionRow, leaving: sa.ColumnElement[bool]) -> Json:
    started = sa.select(turns.c.seq, turns.c.state_before).where(leaving, turns.c.attempts > 0)
    first = db.execute(started.order_by(turns.c.seq).limit(1)).first()
    if first is None:
        return session.state
    return state_after_turn(db, session, first.seq - 1) if first.state_before is None else first.state_before


def _cut_history(db: sa.Connection, signer: Signer, session: SessionRow, seq: int) -> None:
    rows = load_verified(db, signer, session) if signer.enabled else []
    in_session = messages.c.session_pk == session.pk
    db.execute(messages.delete().where(in_session, messages.c.turn_seq >= seq))
    end = db.scalar(sa.select(sa.func.max(messages.c.position)).where(in_session)) or 0
    forget_records(db, session.pk, end + 1)
    if signer.enabled:
        sign_history(db, signer, session, [row for row in rows if row.position <= end])
    else:
        db.execute(sessions.update().where(sessions.c.pk == session.pk).values(last_position=end, seal=None))
