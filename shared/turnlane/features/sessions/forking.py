"""Copying a session, up to one of its turns, into a new one."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict, InvalidRequest, Unavailable
from turnlane.core.ids import SessionKey, new_id
from turnlane.core.signing import Signer
from turnlane.db.failures import lost_race
from turnlane.db.rows import read_first
from turnlane.features.sessions.changing import update_session
from turnlane.queue.backend import Backend
from turnlane.queue.history import load_verified, sign_history
from turnlane.queue.idempotency import Once, fingerprint
from turnlane.queue.past_states import state_after_turn
from turnlane.queue.records import copy_records
from turnlane.queue.sessions import SessionRow, create_session, get_session, has_key, no_session
from turnlane.queue.tables import messages, sessions, turns
from turnlane.queue.turns import check_not_replaced, find_turns


def fork(
    backend: Backend,
    source_key: SessionKey,
    fork_id: str | None,
    turn_id: str | None,
    idempotency_key: str | None,
) -> SessionRow:
    """Copy a session into a new one, and return that.

    The source is read as of one moment and is not locked, so that a large one goes on answering meanwhile.
    """
    owner = source_key.owner

    def attempt() -> SessionRow:
        with backend.db.transaction(snapshot=True) as db:
            # This lock blocks only an erasure of the source.
            held = sessions.select().where(has_key(source_key)).with_for_update(read=True, key_share=True)
            if (source := read_first(db, SessionRow, held)) is None:
                raise no_session()
            once = Once(db, source.pk, idempotency_key, fingerprint("fork", fork_id, turn_id))
            if once.earlier:
                return get_session(db, owner.session(once.earlier))
            key = owner.session(new_id("session") if fork_id is None else fork_id)
            copy = fork_session(db, backend.signer, source, key, turn_id, hidden=False)
            once.remember(source.pk, copy.id)
            return copy

    try:
        return attempt()
    except (sa.exc.IntegrityError, Unavailable) as error:
        # An equal request or an erasure may commit first, and a second try sees it. After any other
        # failure the copy may have been made.
        if not lost_race(error):
            raise
    return attempt()


def fork_session(
    db: sa.Connection, signer: Signer, source: SessionRow, key: SessionKey, turn_id: str | None, hidden: bool
) -> SessionRow:
    """The fork gets the source's messages and state as they were after that turn, or as they are."""
    seq = source.last_seq if turn_id is None else _finished_seq(db, source, turn_id)
    whole = seq >= source.head_seq - 1
    # The state may have been set since the last turn. A hidden branch goes on as its origin would.
    has_same_state = whole and (turn_id is None or hidden)
    fork = create_session(
        db,
        key,
        agent=source.agent,
        past_agents=source.past_agents,
        instructions=source.instructions,
        metadata=source.metadata,
        state=source.state if has_same_state else state_after_turn(db, source, seq),
        state_on_turn=False,
        window_state=source.window_state if whole else None,
        hidden=hidden,
        forked_from={"session_id": source.id, "turn_id": turn_id},
    )
    if fork is None:
        raise Conflict(
            "A session with this id exists already. Choose another.", code="session_exists", param="id"
        )

    kept = [messages.c[name] for name in ("position", "id", "turn_id", "message", "created_at")]
    copies = sa.select(sa.literal(fork.pk), sa.literal(0), *kept).where(
        messages.c.session_pk == source.pk, messages.c.turn_seq <= seq
    )
    db.execute(
        messages.insert().from_select(["session_pk", "turn_seq", *(each.name for each in kept)], copies)
    )
    last = db.scalar(sa.select(sa.func.max(messages.c.position)).where(messages.c.session_pk == fork.pk)) or 0
    db.execute(sessions.update().where(sessions.c.pk == fork.pk).values(last_position=last))
    copy_records(db, signer, source, fork, last)
    if signer.enabled:
        rows = load_verified(db, signer, source)
        sign_history(db, signer, fork, [row._replace(signature=None) for row in rows if row.position <= last])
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
