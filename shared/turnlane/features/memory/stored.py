"""Reading and writing a scope's memory."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import NotFound
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest, as_list
from turnlane.core.sent import iso
from turnlane.db.pool import call
from turnlane.features.memory.past import memory_for_replay
from turnlane.features.memory.tables import memory, memory_removals
from turnlane.features.memory.types import check_key, check_scope, check_sizes, sizes_of
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions
from turnlane.transcripts.conversation import Conversation

# A failed turn may be retried long after it was submitted.
_REMOVALS_LAST = timedelta(days=30)


def read_memory(db: sa.Connection, owner: Owner) -> Json:
    query = sa.select(memory.c.key, memory.c.value).where(owned_by(owner, memory)).order_by(memory.c.key)
    return {row.key: row.value for row in db.execute(query)}


def read_for_turn(db: sa.Connection, claim: Claim) -> Json:
    if claim.options.get("is_replay"):
        return memory_for_replay(db, claim).values
    return read_memory(db, Owner(claim.tenant, claim.scope))


def list_entries(backend: Backend, owner: Owner, page: PageRequest) -> Json:
    check_scope(owner.scope)
    descending, key = page.order == "desc", memory.c.key
    query = memory.select().where(owned_by(owner, memory)).order_by(key.desc() if descending else key)
    if page.after is not None:
        query = query.where(key < page.after if descending else key > page.after)
    with backend.db.connect() as db:
        rows = db.execute(query.limit(page.limit + 1)).all()
    return as_list([_entry_json(row) for row in rows[: page.limit]], has_more=len(rows) > page.limit)


def get_entry(backend: Backend, owner: Owner, key: str) -> Json:
    check_scope(owner.scope)
    with backend.db.connect() as db:
        return _read_entry(db, owner, key)


def put_entry(backend: Backend, owner: Owner, key: str, value: object) -> Json:
    with backend.db.transaction() as db:
        _write(db, owner, _lock(db, owner), {key: value})
        return _read_entry(db, owner, key)


def export_memory(db: sa.Connection, owner: Owner) -> Json:
    return {"memory": read_memory(db, owner)}


def restore_memory(db: sa.Connection, owner: Owner, conversation: Conversation) -> None:
    """Add the keys that the scope lacks. The empty scope has no memory, and a file may be imported there for a look."""
    if conversation.memory and owner.scope:
        before = _lock(db, owner)
        _write(
            db, owner, before, {key: value for key, value in conversation.memory.items() if key not in before}
        )


def delete_entry(backend: Backend, owner: Owner, key: str) -> None:
    check_scope(owner.scope)
    if not backend.db.call("write_memory", tenant=owner.tenant, scope=owner.scope, key=key, value=None):
        raise _no_entry()


def forget_removals(backend: Backend) -> None:
    """Delete old notes of removed keys. One is needed only while its scope may still run a turn from before it."""
    removal = memory_removals.c
    is_needed = sa.exists().where(
        sessions.c.tenant == removal.tenant,
        sessions.c.scope == removal.scope,
        sessions.c.ready_at.is_not(None) | (removal.as_of > sa.func.now() - _REMOVALS_LAST),
    )
    with backend.db.connect() as db:
        db.execute(memory_removals.delete().where(~is_needed))


def _lock(db: sa.Connection, owner: Owner) -> Json:
    """Lock the scope's memory, and read it.

    Without the lock, concurrent writes would each pass the size check, and together exceed the limit.
    """
    check_scope(owner.scope)
    call(db, "lock_memory", **owner._asdict())
    return read_memory(db, owner)


def _write(db: sa.Connection, owner: Owner, before: Json, values: Json) -> None:
    check_sizes(before | values, sizes_of(before))
    for key in sorted(map(check_key, values)):
        call(db, "write_memory", **owner._asdict(), key=key, value=jsonio.dumps(values[key]))


def _read_entry(db: sa.Connection, owner: Owner, key: str) -> Json:
    row = db.execute(memory.select().where(owned_by(owner, memory), memory.c.key == key)).first()
    if row is None:
        raise _no_entry()
    return _entry_json(row)


def _no_entry() -> NotFound:
    return NotFound("This scope's memory has no such key.", code="memory_not_found")


def _entry_json(row: sa.Row[Any]) -> Json:
    return {"id": row.key, "key": row.key, "value": row.value, "updated_at": iso(row.updated_at)}
