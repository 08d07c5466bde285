"""Copying a session, up to one of its turns, into a new one."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict, InvalidRequest
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.signing import Signer
from turnlane.store.history import load_verified, sign_history
from turnlane.store.sessions import SessionRow, create_session, update_session
from turnlane.store.tables import messages, turns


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
        state=source.state if whole else _state_after(db, source, seq),
        state_on_turn=False,
        memory=source.memory if whole else None,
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
    seq: int | None = db.scalar(
        sa.select(turns.c.seq).where(turns.c.session_pk == source.pk, turns.c.id == turn_id)
    )
    if seq is None:
        raise InvalidRequest("turn_id is not a turn of this session.", param="turn_id")
    if seq >= source.head_seq:
        message = "That turn, or one before it, has not ended. Wait for it, then fork."
        raise Conflict(message, code="session_busy", param="turn_id")
    return seq


def _state_after(db: sa.Connection, source: SessionRow, seq: int) -> Json:
    earlier = (turns.c.session_pk == source.pk) & (turns.c.seq <= seq) & turns.c.state.is_not(None)
    return db.scalar(sa.select(turns.c.state).where(earlier).order_by(turns.c.seq.desc()).limit(1)) or {}
