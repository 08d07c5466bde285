"""Starting a response. One that names no conversation is a turn of a hidden session."""

from dataclasses import replace
from datetime import timedelta

import sqlalchemy as sa

from turnlane.core.errors import Conflict, InvalidRequest, NotFound
from turnlane.core.ids import new_id
from turnlane.core.messages import check_tool_results
from turnlane.core.turn import EncodedTurn
from turnlane.db.columns import NOW
from turnlane.features.responses.conversations import no_conversation
from turnlane.features.responses.stored import lock_origin, no_response, read_response
from turnlane.features.sessions.changing import update_session
from turnlane.features.sessions.forking import fork_session
from turnlane.features.sessions.listed import UNSTORED_PREFIX
from turnlane.queue.backend import Backend
from turnlane.queue.history import last_messages
from turnlane.queue.idempotency import Once
from turnlane.queue.sessions import SessionRow, get_session
from turnlane.queue.submit import NewTurn, Submitted, announce_submitted, check_new_results, submit, submit_in
from turnlane.queue.tables import sessions, turns
from turnlane.queue.turns import lock_session_of_turn

# If web dies before it can erase a response that is not to be stored, a worker does, this long after its end.
UNSTORED_SECONDS = 10


def submit_to_conversation(backend: Backend, new: NewTurn) -> EncodedTurn:
    if new.kind == "reply":
        check_new_results(backend, new)
    try:
        return submit(backend, replace(new, must_exist=True))
    except NotFound:
        raise no_conversation() from None


def submit_to_chain(backend: Backend, new: NewTurn, previous_id: str | None, *, store: bool) -> EncodedTurn:
    """Submit a response that has no conversation.

    It goes on in the previous response's session if it can. Otherwise it takes `new.session`, which is an unused key.
    """
    owner, key = new.session.owner, new.idempotency_key
    new = replace(new, hidden=True, idempotency_key=None)
    if not store:
        # Lists know the sessions of stored responses by their ids.
        new = replace(new, session=owner.session(new_id(UNSTORED_PREFIX)))
    given = [*(new.options or {}).get("preamble", []), *new.input]
    if previous_id is None:
        check_tool_results([], given)
        if store and not key:
            return submit(backend, new)
    tenant_full = backend.is_full(owner.tenant)
    with backend.db.transaction() as db:
        once = Once(db, owner, key, new.fingerprint() if key else "")
        if once.earlier:
            return read_response(db, owner, once.earlier).turn
        if previous_id is not None:
            session = _session_after(backend, db, new, previous_id, store)
            new = replace(new, session=session.key)
            if session.ready_at is None:
                check_tool_results(last_messages(db, session.pk), given)
        submitted = (submit_in if store else submit_unstored)(backend, db, new, tenant_full)
        once.remember(submitted.session_pk, new.id)
    return announce_submitted(backend, submitted)


def submit_unstored(backend: Backend, db: sa.Connection, new: NewTurn, tenant_full: bool) -> Submitted:
    new = replace(new, hidden=True, options=(new.options or {}) | {"unstored": True})
    submitted = submit_in(backend, db, new, tenant_full)
    update_session(db, get_session(db, new.session), {"expire_after_seconds": UNSTORED_SECONDS})
    return submitted


def _session_after(
    backend: Backend, db: sa.Connection, new: NewTurn, turn_id: str, store: bool
) -> SessionRow:
    """A locked session whose history ends with the given response, and any events and decisions since."""
    owner = new.session.owner
    try:
        origin = lock_origin(db, owner, turn_id)
        session, turn = lock_session_of_turn(db, owner, turn_id)
        if not (turn.options or {}).get("response", {}).get("store"):
            raise no_response()
    except NotFound:
        message = "previous_response_id is not a stored response of this scope. It may have been deleted."
        raise InvalidRequest(
            message, code="previous_response_not_found", param="previous_response_id"
        ) from None
    if origin.expire_after_seconds:
        # If the idle origin expired, its branches would be erased with it, even one that is in use.
        later = NOW + timedelta(seconds=origin.expire_after_seconds)
        db.execute(sessions.update().where(sessions.c.pk == origin.pk).values(expires_at=later))
    if store and session.hidden and _goes_on_from(db, session, turn.seq, new):
        return session
    if turn.seq >= session.head_seq:
        message = "The previous response, or one before it, has not ended. Wait for it, then branch from it."
        raise Conflict(message, code="session_busy", param="previous_response_id", retry_after=1)
    branch = fork_session(db, backend.signer, session, new.session, turn_id, hidden=True)
    db.execute(sessions.update().where(sessions.c.pk == branch.pk).values(source_pk=origin.pk))
    return branch


def _goes_on_from(db: sa.Connection, chain: SessionRow, seq: int, new: NewTurn) -> bool:
    """Whether a response that follows turn `seq` can stay in the chain, and needs no branch.

    Later turns for decisions and events do not count. They are no responses, so no client can name them, and a branch
    would not know that a refund was paid.
    """
    if chain.last_seq == seq:
        return True
    # Results must come right after their calls.
    if any(message["role"] == "tool" for message in new.input):
        return False
    later = sa.exists().where(turns.c.session_pk == chain.pk, turns.c.seq > seq, turns.c.trigger == "message")
    return not db.scalar(sa.select(later))
