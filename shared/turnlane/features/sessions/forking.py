"""Copying a session, up to one of its turns, into a new one."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict, InvalidRequest
from turnlane.core.ids import SessionKey, new_id
from turnlane.core.signing import Signer
from turnlane.features.sessions.changing import update_session
from turnlane.queue.backend import Backend
from turnlane.queue.history import load_verified, sign_history
from turnlane.queue.idempotency import Once, fingerprint
from turnlane.queue.past_states import state_after_turn
from turnlane.queue.sessions import SessionRow, create_session, get_session
from turnlane.queue.tables import messages, turns
from turnlane.queue.turns import check_not_replaced, find_turns


def fork(
    backend: Backend,
    source_key: SessionKey,
    fork_id: str | None,
    turn_id: str | None,
    idempotency_key: str | None,
) -> SessionRow:
    owner = source_key.owner
    with backend.db.transaction() as db:
        source = get_session(db, source_key, lock=True)
        once = Once(db, source.pk, idempotency_key, fingerprint("fork", fork_id, turn_id))
        if once.earlier:
            return get_session(db, owner.session(once.earlier))
        key = owner.session(new_id("session") if fork_id is None else fork_id)
        copy = fork_session(db, backend.signer, source, key, turn_id, hidden=False)
        once.remember(source.pk, copy.id)
        return copy


def fork_session(
    db: sa.Connection, signer: Signer, source: SessionRow, key: SessionKey, turn_id: str | None, hidden: bool
) -> SessionRow:
    """The fork gets the locked source's messages and state as they were after that turn, or as they are."""
    seq = source.last_seq if turn_id is None else _finished_seq(db, source, turn_id)
    whole = seq >= source.head_seq - 1
    fork = create_session(
        db,
        key,
        agent=source.agent,
        instructions=source.instructions,
        metadata=source.metadata,
        state=source.state if whole else state_after_turn(db, source, seq),
        state_on_turn=False,
        window_state=source.window_state if whole else None,
        hidden=hidden,
        forked_from={"session_id": source.id, "turn_id": turn_id},
    )
    if fork is None:
        raise Conflict(
            "A session with this id exists already. Choose another.", code="session_exists", param="id"
        )

    rows = load_verified(db, signer, source)
    kept = [messages.c[name] for name in ("position", "id", "turn_id", "message", "created_at")]
    copies = sa.select(sa.literal(fork.pk), sa.literal(0), *kept).where(
        messages.c.session_pk == source.pk, messages.c.turn_seq <= seq
    )
    insert = messages.insert().from_select(
        ["session_pk", "turn_seq", *(column.name for column in kept)], copies
    )
    copied = set(db.scalars(insert.returning(messages.c.position)))
    sign_history(db, signer, fork, [row._replace(signature=None) for row in rows if row.position in copied])
    if source.expire_after_seconds:
        return update_session(db, fork, {"expire_after_seconds": source.expire_after_seconds})
    return fork


def _finished_seq(db: sa.Connection, source: SessionRow, turn_id: str) -> int:
    if not (found := find_turns(db, turns.c.session_pk == source.pk, turns.c.id == turn_id)):
        raise InvalidRequest("turn_id is not a turn of this session.", param="turn_id")
    check_not_replaced(found[0], "turn_id")
    seq = found[0].seq
    if seq >= source.head_seq:
        message = "That turn, or one before it, has not ended. Wait for it, then fork."
        raise Conflict(message, code="session_busy", param="turn_id")
    return seq
