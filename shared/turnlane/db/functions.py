"""The SQL functions, as one set in a schema that is named by the hash of their files.

A process calls only its own set, so two releases can run side by side whatever their functions look like.
"""

import hashlib
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.db.columns import NOW, Name, Time, metadata, required

_SOURCES = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parents[1].rglob("*.sql"))]
SCHEMA = "turnlane_" + hashlib.sha256("\0".join(_SOURCES).encode()).hexdigest()[:16]
# For use in a query, as in `sql_function.turn_json(...)`.
sql_function = getattr(sa.func, SCHEMA)

NOTE_USE_SECONDS = 30
_UNUSED_AFTER = timedelta(minutes=5)

function_sets = sa.Table(
    "function_sets",
    metadata,
    required("name", Name, primary_key=True),
    required("used_at", Time, "clock_timestamp()"),
)


def is_installed(db: sa.Connection) -> bool:
    return db.scalar(sa.select(sa.func.to_regnamespace(SCHEMA))) is not None


def install(db: sa.Connection) -> None:
    if not is_installed(db):
        # The functions run with their caller's rights, so using the schema gives a role nothing more.
        db.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}; GRANT USAGE ON SCHEMA {SCHEMA} TO PUBLIC")
        # Unchecked, a function may name one from a later file.
        db.exec_driver_sql(
            f"SET LOCAL search_path = {SCHEMA}, turnlane; SET LOCAL check_function_bodies = off"
        )
        for source in _SOURCES:
            db.exec_driver_sql(source, execution_options={"no_parameters": True})
    note_use(db)


def note_use(db: sa.Connection) -> None:
    noted = insert(function_sets).values(name=SCHEMA)
    db.execute(noted.on_conflict_do_update(index_elements=["name"], set_={"used_at": NOW}))


def drop_unused(db: sa.Connection) -> None:
    unused = function_sets.delete().where(function_sets.c.used_at < NOW - _UNUSED_AFTER)
    for name in db.scalars(unused.returning(function_sets.c.name)).all():
        db.execute(sa.schema.DropSchema(name, cascade=True, if_exists=True))
