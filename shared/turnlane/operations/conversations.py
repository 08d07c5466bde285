"""Creating and changing conversations, which are sessions, and deleting their items."""

from collections.abc import Callable

from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.operations import turns
from turnlane.operations.backend import Backend
from turnlane.store import items, scope_keys, sessions
from turnlane.store.items import StoredMessage
from turnlane.store.redaction import redact_message
from turnlane.store.sessions import SessionRow
from turnlane.store.submit import NewTurn


def create(backend: Backend, first: NewTurn, metadata: Json, idempotency_key: str | None) -> SessionRow:
    """Create `first.session`, and in the same commit append `first.input` if there is any."""
    owner, request = first.session.owner, first.fingerprint()
    tenant_full = turns.is_full(backend, owner.tenant)
    with backend.db.transaction() as db:
        if idempotency_key and (earlier := scope_keys.lock_key(db, owner, idempotency_key, request)):
            return items.get_conversation(db, owner.session(earlier))
        session = sessions.create_session(db, first.session, metadata=metadata)
        assert session is not None
        if idempotency_key:
            scope_keys.remember_key(db, owner, idempotency_key, request, session.pk, session.id)
        if not first.input:
            return session
        submitted = backend.submitter.submit_in(db, first, tenant_full=tenant_full)
    turns.announce_submitted(backend, first, submitted)
    return session


def set_metadata(backend: Backend, key: SessionKey, metadata: Json) -> SessionRow:
    with backend.db.transaction() as db:
        return sessions.update_session(db, items.get_conversation(db, key, lock=True), {"metadata": metadata})


def delete_item(
    backend: Backend, key: SessionKey, message_id: str, cut: Callable[[StoredMessage], Message | None]
) -> SessionRow:
    """One message can hold several items. `cut` gives what is left of it without the item, if anything."""
    with backend.db.transaction() as db:
        session = items.get_conversation(db, key, lock=True)
        found = items.read_messages(db, session.pk, message_id, 1)
        if not found:
            raise items.no_item()
        redact_message(db, backend.signer, session, message_id, cut(found[0]))
        return session
