"""Importing conversations as sessions, and exporting sessions as conversations."""

from turnlane.core.errors import Conflict, HistoryTampered, InvalidRequest
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.operations.backend import Backend
from turnlane.store import transfer
from turnlane.store.paging import as_list
from turnlane.store.transfer import Selection
from turnlane.transcripts.conversation import Conversation


def import_conversation(
    backend: Backend, owner: Owner, conversation: Conversation, agent: str | None
) -> Json:
    """A conversation that cannot be stored is an outcome and no error, so that the others go on."""
    name = agent or conversation.agent
    columns = {field: getattr(conversation, field) for field in ("state", "metadata", "instructions")}
    try:
        expiry = backend.config.agent_for(owner.tenant, name).expire_after_seconds if name else None
        columns |= {"agent": name, "expire_after_seconds": expiry}
        with backend.db.transaction() as db:
            key = owner.session(conversation.id)
            outcome = transfer.import_session(db, backend.signer, key, conversation.messages, columns)
    except (Conflict, HistoryTampered, InvalidRequest) as error:
        return {"id": conversation.id, "outcome": "refused", "error": error.to_dict()}
    return {"id": conversation.id, "outcome": outcome, "error": None}


def export_page(backend: Backend, owner: Owner, wanted: Selection, after: str | None, limit: int) -> Json:
    with backend.db.connect() as db:
        ids = transfer.session_ids_after(db, owner, wanted, after or "", limit + 1)
        page = list(ids)[:limit]
        loaded = transfer.load_sessions(db, backend.signer, page)
    names = ("id", "metadata", "state", "agent", "instructions", "scope")
    conversations = [
        Conversation(messages=history, **{name: getattr(session, name) for name in names}).to_dict()
        for session, history in loaded
    ]
    # The cursor has to move on even if the page's sessions were erased meanwhile.
    return as_list(conversations, has_more=len(ids) > limit) | {"last_id": ids[page[-1]] if page else None}
