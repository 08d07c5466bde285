"""Reading and writing a scope's memory."""

from typing import Any

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import NotFound
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest, as_list
from turnlane.core.sent import iso
from turnlane.db.pool import call
from turnlane.features.memory.tables import memory, replay_memory
from turnlane.features.memory.types import check_key, check_scope, check_size, size_of
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import owned_by


def read_memory(db: sa.Connection, owner: Owner, replayed_session_pk: int | None = None) -> Json:
    query = sa.select(memory.c.key, memory.c.value).where(owned_by(owner, memory)).order_by(memory.c.key)
    values = {row.key: row.value for row in db.execute(query)}
    if replayed_session_pk is not None:
        for row in db.execute(replay_memory.select().filter_by(session_pk=replayed_session_pk)):
            if row.change:
                values[row.key] = row.change[0]
            else:
                values.pop(row.key, None)
    return values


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


def add_memory(db: sa.Connection, owner: Owner, values: Json) -> None:
    """For an import, which replaces nothing that is stored."""
    before = _lock(db, owner)
    _write(db, owner, before, {key: value for key, value in values.items() if key not in before})


def delete_entry(backend: Backend, owner: Owner, key: str) -> None:
    check_scope(owner.scope)
    if not backend.db.call("write_memory", tenant=owner.tenant, scope=owner.scope, key=key, value=None):
        raise _no_entry()


def erase_memory(backend: Backend, owner: Owner) -> None:
    """Erase the scope's sessions first: a turn that this ends commits what its steps remembered."""
    with backend.db.connect() as db:
        db.execute(memory.delete().where(owned_by(owner, memory)))


def _lock(db: sa.Connection, owner: Owner) -> Json:
    """Without the lock, concurrent writes would each pass the size check, and together exceed the limit."""
    check_scope(owner.scope)
    name = sa.func.hashtext(jsonio.dumps(owner))
    db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext("turnlane.memory"), name)))
    return read_memory(db, owner)


def _write(db: sa.Connection, owner: Owner, before: Json, values: Json) -> None:
    check_size(size_of(before | values), size_of(before))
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
