"""Listing the inbox."""

from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest, NotFound
from turnlane.core.ids import Owner, Scopes
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest, as_list
from turnlane.db.cursors import read_cursor, write_cursor
from turnlane.db.paging import Place
from turnlane.db.pool import call
from turnlane.features.inbox.tables import inbox_items
from turnlane.queue.backend import Backend

_SORT_BY = [inbox_items.c.since, inbox_items.c.id]


@dataclass(frozen=True, kw_only=True)
class InboxFilter:
    kind: str | None = None
    session_id: str | None = None
    # "" for the items that nobody has.
    assignee: str | None = None
    dismissed: bool = False


def no_item() -> NotFound:
    message = "There is no such item in this scope. It may have been dealt with."
    return NotFound(message, code="inbox_item_not_found")


def list_inbox(backend: Backend, scopes: Scopes, wanted: InboxFilter, page: PageRequest) -> Json:
    with backend.db.connect() as db:
        since, item_id = _start(db, scopes, page.after) if page.after is not None else (None, None)
        start = {"after_since": since, "after_id": item_id, "descending": page.order == "desc"}
        items = _read(db, scopes, page.limit + 1, **start, **asdict(wanted))
    has_more, items = len(items) > page.limit, items[: page.limit]
    return as_list(items, has_more, write_cursor(_SORT_BY, _place_of(items[-1])) if has_more else None)


def get_item(backend: Backend, owner: Owner, item_id: str) -> Json:
    with backend.db.connect() as db:
        return read_item(db, owner, item_id)


def read_item(db: sa.Connection, scopes: Scopes, item_id: str) -> Json:
    if not (found := _read(db, scopes, 1, id=item_id, dismissed=None)):
        raise no_item()
    return found[0]


def longest_wait(db: sa.Connection) -> float:
    """The seconds that the oldest open item of any tenant has waited."""
    return float(call(db, "longest_inbox_wait"))


def _read(db: sa.Connection, scopes: Scopes, limit: int, **wanted: object) -> list[Json]:
    scope = scopes.scope if isinstance(scopes, Owner) else None
    return list(call(db, "list_inbox", tenant=scopes.tenant, scope=scope, limit=limit, **wanted))


def _start(db: sa.Connection, scopes: Scopes, after: str) -> Place:
    try:
        return read_cursor(_SORT_BY, after) or _place_of(read_item(db, scopes, after))
    except NotFound:
        message = "after is not the id of an item of this list. Send the next_cursor of the page before."
        raise InvalidRequest(message, param="after") from None


def _place_of(item: Json) -> Place:
    return datetime.fromisoformat(item["since"]), item["id"]
