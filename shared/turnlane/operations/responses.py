"""Starting and deleting responses. One that names no conversation is a turn of a hidden session."""

from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection

from turnlane.bus import live_text
from turnlane.core.errors import Conflict, InvalidRequest, NotFound, Unavailable
from turnlane.core.ids import Owner
from turnlane.core.messages import Message, open_tool_calls
from turnlane.operations import turns
from turnlane.operations.backend import Backend
from turnlane.operations.sessions import erase_session
from turnlane.store import responses, scope_keys, sessions
from turnlane.store.fork import fork_session
from turnlane.store.history import last_messages
from turnlane.store.items import no_conversation
from turnlane.store.redaction import redact_turn
from turnlane.store.responses import StoredResponse
from turnlane.store.sessions import SessionRow, key_of
from turnlane.store.submit import NewTurn
from turnlane.store.turns import Turn, lock_session_of_turn

# If web dies before it can erase a response that is not to be stored, a worker does, this long after its end.
UNSTORED_SECONDS = 10
_MAX_OPEN_CALLS = 256


def submit_to_conversation(backend: Backend, new: NewTurn) -> Turn:
    if new.kind == "reply" and all(message["role"] != "assistant" for message in new.input):
        turns.check_tool_results(backend, new)
    try:
        return turns.submit(backend, replace(new, must_exist=True))
    except NotFound:
        raise no_conversation() from None


def submit_to_chain(backend: Backend, new: NewTurn, previous_id: str | None, *, store: bool) -> Turn:
    """`new.session` is an unused key, taken unless the response can go on in the previous one's session."""
    owner, key = new.session.owner, new.idempotency_key
    new = replace(new, hidden=True, idempotency_key=None)
    if previous_id is None:
        _check_results([], new)
        if store and not key:
            return turns.submit(backend, new)
    request = new.fingerprint() if key else ""
    tenant_full = turns.is_full(backend, owner.tenant)
    with backend.db.transaction() as db:
        if key and (earlier := scope_keys.lock_key(db, owner, key, request)):
            return responses.get_response(db, owner, earlier).turn
        if previous_id is not None:
            session = _session_after(backend, db, new, previous_id, store)
            new = replace(new, session=key_of(session))
            if session.ready_at is None:
                _check_results(open_tool_calls(last_messages(db, session.pk, _MAX_OPEN_CALLS)), new)
        submitted = backend.submitter.submit_in(db, new, tenant_full=tenant_full)
        if not store:
            expiry = {"expire_after_seconds": UNSTORED_SECONDS}
            sessions.update_session(db, sessions.get_session(db, new.session), expiry)
        if key:
            scope_keys.remember_key(db, owner, key, request, submitted.session_pk, new.id)
    return turns.announce_submitted(backend, new, submitted)


def get_response(backend: Backend, owner: Owner, turn_id: str) -> StoredResponse:
    with backend.db.connect() as db:
        return responses.get_response(db, owner, turn_id)


def delete_response(backend: Backend, owner: Owner, turn_id: str) -> None:
    if not get_response(backend, owner, turn_id).turn.is_final:
        turns.cancel(backend, owner, turn_id)
    with backend.db.transaction() as db:
        root = responses.lock_root(db, owner, turn_id)
        session, turn = lock_session_of_turn(db, owner, turn_id)
        redact_turn(db, backend.signer, root, turn)
        responses.drop_if_unused(db, session)
        responses.drop_if_unused(db, root)
    if turn.attempts:
        backend.outbox.send(live_text.forget({turn_id: turn.attempts}, running=[]))


def discard(backend: Backend, owner: Owner, turn: Turn) -> None:
    """Erase a response that is not to be stored. If that fails, its session expires."""
    with suppress(NotFound, Unavailable):
        erase_session(backend, owner.session(turn.to_json()["session_id"]))


def _session_after(backend: Backend, db: Connection, new: NewTurn, turn_id: str, store: bool) -> SessionRow:
    """A locked session whose history ends with the given response."""
    owner = new.session.owner
    try:
        root = responses.lock_root(db, owner, turn_id)
        session, turn = lock_session_of_turn(db, owner, turn_id)
        if not (turn.options or {}).get("response", {}).get("store"):
            raise responses.no_response()
    except NotFound:
        message = "previous_response_id is not a stored response of this scope. It may have been deleted."
        raise InvalidRequest(
            message, code="previous_response_not_found", param="previous_response_id"
        ) from None
    responses.postpone_expiry(db, root)
    if store and session.hidden and session.last_seq == turn.seq:
        return session
    if turn.seq >= session.head_seq:
        message = "The previous response, or one before it, has not ended. Wait for it, then branch from it."
        raise Conflict(message, code="session_busy", param="previous_response_id", retry_after=1)
    branch = fork_session(db, backend.signer, session, new.session, turn_id, hidden=True)
    responses.tie_to_root(db, branch, root)
    return branch


def _check_results(open_calls: list[str], new: NewTurn) -> None:
    known = set(open_calls)
    given: list[Message] = [*(new.options or {}).get("preamble", []), *new.input]
    for message in given:
        known.update(call["id"] for call in message.get("tool_calls", ()))
        if message["role"] == "tool" and (call_id := message["tool_call_id"]) not in known:
            problem = f'input has an output for call "{call_id[:100]}", which is not waiting for one.'
            raise InvalidRequest(problem, code="tool_call_not_open", param="input")
