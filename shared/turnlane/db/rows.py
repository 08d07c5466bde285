"""Where rows become typed objects, and the one way in which old rows are deleted."""

from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

Row = TypeVar("Row", bound=NamedTuple)


def typed(kind: type[Row], row: sa.Row[Any]) -> Row:
    """The columns that `kind` names."""
    return kind._make(getattr(row, name) for name in kind._fields)


def read_all(db: sa.Connection, kind: type[Row], statement: sa.Executable) -> list[Row]:
    return [typed(kind, row) for row in db.execute(statement)]


def read_first(db: sa.Connection, kind: type[Row], statement: sa.Executable) -> Row | None:
    return next(iter(read_all(db, kind, statement)), None)


def delete_older(db: sa.Connection, time: sa.ColumnElement[Any], age: timedelta, limit: int) -> int:
    """Delete up to `limit` rows whose `time` is more than `age` ago, without waiting for any lock."""
    (key,) = time.table.primary_key
    old = sa.select(key).where(time < sa.func.now() - age).order_by(time).limit(limit)
    batch = sa.func.array(old.with_for_update(skip_locked=True).scalar_subquery())
    return db.execute(sa.delete(time.table).where(key == sa.any_(batch))).rowcount
