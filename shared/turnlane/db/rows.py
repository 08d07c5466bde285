"""Where rows become typed objects, and the one way in which old rows are deleted."""

from datetime import timedelta
from typing import Any, TypeVar

import sqlalchemy as sa

from turnlane.db.pool import Database

Row = TypeVar("Row")
_BATCH = 500


def typed(kind: type[Row], row: sa.Row[Any]) -> Row:
    """Make a `kind`, which is a named tuple or a model, from those columns of the row that it has fields for."""
    names = vars(kind).get("_fields") or vars(kind)["__pydantic_fields__"]
    return kind(**{name: getattr(row, name) for name in names if hasattr(row, name)})


def read_all(db: sa.Connection, kind: type[Row], statement: sa.Executable) -> list[Row]:
    return [typed(kind, row) for row in db.execute(statement)]


def read_first(db: sa.Connection, kind: type[Row], statement: sa.Executable) -> Row | None:
    return next(iter(read_all(db, kind, statement)), None)


def delete_older(
    database: Database, time: sa.ColumnElement[Any], age: timedelta, *only: sa.ColumnElement[bool]
) -> bool:
    """Delete a batch of rows whose `time` is more than `age` ago, waiting for no lock. True if it was full."""
    (key,) = time.table.primary_key
    old = sa.select(key).where(time < sa.func.now() - age, *only).order_by(time).limit(_BATCH)
    batch = sa.func.array(old.with_for_update(skip_locked=True).scalar_subquery())
    with database.connect() as db:
        return db.execute(sa.delete(time.table).where(key == sa.any_(batch))).rowcount == _BATCH
