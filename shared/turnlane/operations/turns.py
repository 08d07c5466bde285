"""Submitting, reading, cancelling and retrying turns."""

from turnlane.core.errors import Conflict, InvalidRequest
from turnlane.core.ids import Owner
from turnlane.core.messages import open_tool_calls
from turnlane.operations.backend import Backend
from turnlane.store import endings, retries, turns
from turnlane.store.history import last_messages
from turnlane.store.sessions import find_session, has_key, key_of
from turnlane.store.submit import NewTurn, Submitted, earlier_result, fingerprint, remember_result
from turnlane.store.turns import Turn

# More parallel calls than any model makes.
_MAX_OPEN_CALLS = 256


def submit(backend: Backend, new: NewTurn) -> Turn:
    """Commit the turn, then wake its shard. With a known idempotency key, the earlier turn as it is now."""
    if new.agent is not None:
        backend.config.agent_for(new.session.tenant, new.agent)
    submitted = backend.submitter.submit(new, tenant_full=is_full(backend, new.session.tenant))
    return announce_submitted(backend, new, submitted)


def check_tool_results(backend: Backend, new: NewTurn) -> None:
    """Refuse results for calls that are not open. Behind unfinished turns that cannot be known yet."""
    answered = [message["tool_call_id"] for message in new.input if message["role"] == "tool"]
    if not answered:
        return
    with backend.db.connect() as db:
        session = find_session(db, has_key(new.session))
        if session and session.ready_at:
            return
        open_calls = open_tool_calls(last_messages(db, session.pk, _MAX_OPEN_CALLS)) if session else []
        if (
            session
            and new.idempotency_key
            and earlier_result(db, session.pk, new.idempotency_key, new.fingerprint())
        ):
            return
    for call_id in answered:
        if call_id not in open_calls:
            message = f'input has a result for tool call "{call_id[:100]}", which is not waiting for one.'
            raise InvalidRequest(message, code="tool_call_not_open", param="input")
        open_calls.remove(call_id)


def get_turn(backend: Backend, owner: Owner, turn_id: str) -> Turn:
    with backend.db.connect() as db:
        return turns.get_turn(db, owner, turn_id)


def cancel(backend: Backend, owner: Owner, turn_id: str) -> Turn:
    """A turn that has ended already is returned as it is."""
    with backend.db.transaction() as db:
        session, turn = turns.lock_session_of_turn(db, owner, turn_id)
        ended = endings.cancel_turn(db, backend.signer, session, turn)
        result = turns.get_turn(db, owner, turn_id)
    if ended:
        backend.announce(session.hash, session.pk, ended)
        backend.wake(session.hash, session.pk)
    return result


def retry(backend: Backend, owner: Owner, turn_id: str, idempotency_key: str | None = None) -> Turn:
    """Submit a failed or cancelled turn's input again. Asking twice gives the same new turn."""
    tenant_full = is_full(backend, owner.tenant)
    with backend.db.transaction() as db:
        session, turn = turns.lock_session_of_turn(db, owner, turn_id)
        request = fingerprint("retry", turn_id)
        if idempotency_key and (earlier := earlier_result(db, session.pk, idempotency_key, request)):
            return turns.get_turn(db, owner, earlier)
        if turn.status not in ("failed", "cancelled"):
            raise Conflict(
                f"Only a failed or cancelled turn can be retried. This one is {turn.status}.",
                code="not_retryable",
            )
        turn = retries.turn_with_reply(db, turn)
        if earlier := retries.earlier_retry(db, turn):
            if idempotency_key:
                remember_result(db, session.pk, idempotency_key, request, earlier)
            return turns.get_turn(db, owner, earlier)
        new = NewTurn(
            session=key_of(session),
            input=retries.input_to_send(db, session, turn),
            kind=turn.kind,
            # After a later handoff the session's present agent answers, and the session stays with it.
            on_busy="enqueue",
            callback_url=turn.callback_url,
            metadata=turn.metadata,
            options=retries.options_to_send(db, turn),
            root_id=turn.root_id,
            idempotency_key=retries.key_of_retry(turn),
        )
        submitted = backend.submitter.submit_in(db, new, tenant_full=tenant_full)
        if idempotency_key:
            remember_result(db, session.pk, idempotency_key, request, submitted.turn.id)
    return announce_submitted(backend, new, submitted)


def is_full(backend: Backend, tenant: str) -> bool:
    return backend.tenant_backlogs.get(tenant) >= backend.settings.max_tenant_backlog


def announce_submitted(backend: Backend, new: NewTurn, submitted: Submitted) -> Turn:
    if submitted.needs_wake_up:
        session_hash = new.session.stable_hash()
        backend.announce(session_hash, submitted.session_pk, submitted.interrupted)
        backend.wake(session_hash, submitted.session_pk)
    return submitted.turn
