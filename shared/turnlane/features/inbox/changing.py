"""Assigning and dismissing an item."""

from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.db.pool import call
from turnlane.features.inbox.reading import no_item, read_item
from turnlane.features.inbox.tables import inbox_items
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import find_session, has_key
from turnlane.queue.tables import sessions


def change_item(backend: Backend, owner: Owner, item_id: str, changes: Json, unless_assigned: bool) -> Json:
    with backend.db.transaction() as db:
        key = owner.session(read_item(db, owner, item_id)["session_id"])
        if not (session := find_session(db, has_key(key), lock=True)):
            raise no_item()
        # An item that has only just opened has no row to change yet.
        agent = backend.config.agents.get(session.agent or backend.config.default_agent)
        call(db, "note_inbox", session_pk=session.pk, url=agent and agent.inbox_url)
        item = read_item(db, owner, item_id)
        if unless_assigned and item["assignee"] not in (None, changes.get("assignee")):
            raise Conflict(f"{item['assignee']} has this item already.", code="already_assigned")
        if changes:
            db.execute(inbox_items.update().filter_by(id=item_id).values(changes))
        if "assignee" in changes and session.paused:
            db.execute(sessions.update().filter_by(pk=session.pk).values(assignee=changes["assignee"]))
        return item | changes
