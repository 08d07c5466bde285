"""Makes an entry of the audit trail commit with the change that it tells of, whatever code makes that change.

While an entry is due, the pool runs every statement in a transaction. The first one that changes a row also writes the
entry. So a request that is refused, or that only repeats an earlier one, leaves none.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.db.revision import SCHEMA


@dataclass(kw_only=True)
class Entry:
    action: str
    tenant: str
    key_id: str
    # By default, the name that the key has.
    key_name: str | None = None
    # Only names, ids and numbers. The "scope" and the "session_id" can be searched for.
    target: Json
    # A table with an `id` and a `session_pk`, whose row with the target's "id" names the session.
    within: str | None = None
    is_written: bool = False

    def write(self, db: sa.Connection) -> None:
        given = (self.action, self.tenant, self.key_id, self.key_name, jsonio.dumps(self.target), self.within)
        db.exec_driver_sql(
            f"SELECT {SCHEMA}.write_audit(%s, %s, %s, %s, %s, %s, %s)", (new_id("audit"), *given)
        )


_entry = ContextVar[Entry | None]("audit_entry", default=None)


@contextmanager
def auditing(entry: Entry) -> Iterator[None]:
    token = _entry.set(entry)
    try:
        yield
    finally:
        _entry.reset(token)


def due_entry() -> Entry | None:
    entry = _entry.get()
    return None if entry is None or entry.is_written else entry


@contextmanager
def begin_audited(db: sa.Connection, entry: Entry) -> Iterator[None]:
    """Begin a transaction that also writes the entry, if it turns out to change a row."""
    count = f"SELECT {SCHEMA}.rows_written()"
    with db.begin():
        before = db.exec_driver_sql(count).scalar()
        yield
        # The count is null if PostgreSQL's track_counts is off. An entry too many is then better than none.
        if has_changed := before is None or db.exec_driver_sql(count).scalar() != before:
            entry.write(db)
    entry.is_written = has_changed
