"""Ending or stopping turns from outside: cancel and interrupt.

Each works under the session's lock, and moves the fence if it touches the running turn.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.signing import Signer
from turnlane.core.turn import FINAL, EncodedTurn, TurnStatus
from turnlane.db.pool import call
from turnlane.queue.backend import Backend
from turnlane.queue.history import TurnMessages, new_messages
from turnlane.queue.sessions import SessionRow
from turnlane.queue.steps import own_steps
from turnlane.queue.tables import steps, turns
from turnlane.queue.turns import TurnRow, find_turns, lock_session_of_turn, read_turn
from turnlane.runtime.state_changes import state_after


def cancel(backend: Backend, owner: Owner, turn_id: str) -> EncodedTurn:
    """Cancel a turn, and those that were merged with it. One that has ended already is returned as it is."""
    with backend.db.transaction() as db:
        session, turn = lock_session_of_turn(db, owner, turn_id)
        if turn.status in FINAL:
            return read_turn(db, owner, turn_id)
        last_id = turn.merged_into or turn.id
        group = find_turns(
            db, _is_unfinished(session), (turns.c.id == last_id) | (turns.c.merged_into == last_id)
        )
        ended = _cancel(db, backend.signer, session, group)
        if session.worker is None or turn.status == TurnStatus.RUNNING:
            _release(db, session)
        result = read_turn(db, owner, turn_id)
    backend.announce(session.hash, session.pk, ended)
    backend.wake(session.hash, session.pk)
    return result


def interrupt_earlier(
    db: sa.Connection, signer: Signer, session: SessionRow, new: TurnRow
) -> list[EncodedTurn]:
    """Cancel the unfinished turns just before `new`, and move their inputs to it."""
    barrier = call(db, "last_barrier", session_pk=session.pk, head_seq=session.head_seq, seq=new.seq)
    earlier = find_turns(db, _is_unfinished(session), turns.c.seq.between(barrier + 1, new.seq - 1))
    if not earlier:
        return []
    # An input that enters the history with its finished tool calls must not move as well.
    called = _turns_with_calls(db, session, earlier)
    kept_count = next(
        (index + 1 for index, turn in enumerate(earlier) if turn.progress or turn.id in called), 0
    )
    kept, moved = earlier[:kept_count], earlier[kept_count:]
    ended = _cancel(db, signer, session, kept, keep_input=True) if kept else []
    if moved:
        in_session = turns.c.session_pk == session.pk
        db.execute(
            turns.update()
            .where(in_session, turns.c.seq.in_([turn.seq for turn in moved]))
            .values(merged_into=new.id)
        )
        inputs = [message for turn in (*moved, new) for message in turn.input]
        options = (new.options or {}) | {"moved_in": len(inputs) - len(new.input)}
        db.execute(turns.update().where(turns.c.id == new.id).values(input=inputs, options=options))
        for turn in moved:
            # Otherwise each turn in a run of interrupts would keep a copy of all the inputs before its own.
            if moved_in := (turn.options or {}).get("moved_in"):
                db.execute(turns.update().where(turns.c.id == turn.id).values(input=turn.input[moved_in:]))
        ended += _cancel(db, signer, session, moved)
    if session.worker is None or earlier[0].status == TurnStatus.RUNNING:
        _release(db, session)
    return ended


def cancel_all(db: sa.Connection, session: SessionRow) -> list[EncodedTurn]:
    """Cancel every turn and keep nothing, for a session that the same transaction is about to erase."""
    return _end(db, session, session.head_seq, session.last_seq)


def cancel_unfinished(db: sa.Connection, session: SessionRow, error: Json | None = None) -> list[EncodedTurn]:
    """End every unfinished turn. Each keeps its tool calls as its output, and adds nothing to the history.

    With an `error`, they fail.
    """
    ended = []
    for turn in find_turns(db, _is_unfinished(session)):
        output = jsonio.dumps(turn.progress) if turn.progress else None
        ended += _end(db, session, turn.seq, turn.seq, error, output=output)
    _release(db, session)
    return ended


def _is_unfinished(session: SessionRow) -> sa.ColumnElement[bool]:
    return sa.and_(
        turns.c.session_pk == session.pk, turns.c.seq >= session.head_seq, turns.c.finished_at.is_(None)
    )


def _turns_with_calls(db: sa.Connection, session: SessionRow, among: Sequence[TurnRow]) -> set[str]:
    """The ids of those that have started a tool call, even one within a step, which `progress` does not show."""
    roots = [turn.root_id for turn in among if turn.progress is not None]
    calls = (steps.c.session_pk == session.pk) & steps.c.root_id.in_(roots) & (steps.c.kind == "tool")
    return set(db.scalars(sa.select(steps.c.turn_id).where(calls))) if roots else set()


def _cancel(
    db: sa.Connection, signer: Signer, session: SessionRow, group: Sequence[TurnRow], keep_input: bool = False
) -> list[EncodedTurn]:
    last = group[-1]
    state = _state_to_keep(db, session, group)
    if not (last.progress or keep_input):
        return _end(db, session, group[0].seq, last.seq, state=state)
    # Tools have run. The model must know, or it would refund the same order again.
    parts = [TurnMessages(turn.id, turn.seq, _messages_so_far(turn)) for turn in group]
    if kept := new_messages(signer, session.signed_name, session.last_position, parts):
        call(db, "store_messages", session_pk=session.pk, messages=kept.rows, seal=kept.seal)
    return _end(db, session, group[0].seq, last.seq, output=jsonio.dumps(last.progress), state=state)


def _state_to_keep(db: sa.Connection, session: SessionRow, group: Sequence[TurnRow]) -> str | None:
    """The state as JSON with the changes of finished steps, if any. Only the running turn can have steps."""
    for turn in (turn for turn in group if turn.progress is not None):
        if (
            state := state_after(session.state, own_steps(db, session.pk, turn.root_id, turn.id))
        ) is not None:
            return jsonio.dumps(state)
    return None


def _messages_so_far(turn: TurnRow) -> list[Message]:
    return [*(turn.options or {}).get("preamble", ()), *turn.input, *(turn.progress or ())]


def _end(
    db: sa.Connection,
    session: SessionRow,
    first: int,
    last: int,
    error: Json | None = None,
    /,
    **kept: str | None,
) -> list[EncodedTurn]:
    """Cancel the turns with these seqs, or fail them if there is an `error`. They keep an `output` and a `state`."""
    status = TurnStatus.FAILED if error else TurnStatus.CANCELLED
    kept["error"] = jsonio.dumps(error) if error else None
    ended = call(db, "end_turns", session_pk=session.pk, first=first, last=last, status=status.value, **kept)
    return [EncodedTurn(turn_id, status, text) for turn_id, text in ended]


def _release(db: sa.Connection, session: SessionRow) -> None:
    call(db, "release_session", session_pk=session.pk, head_seq=session.head_seq)
