"""One page of a list, by cursor."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest, as_list
from turnlane.db.functions import sql_function
from turnlane.db.pool import Database

# Parsing and writing more than this would hold up the process's other requests.
MAX_PAGE_BYTES = 8 * 2**20


def read_page(
    db: Database,
    query: sa.Select[Any],
    page: PageRequest,
    sort_by: Sequence[sa.ColumnElement[Any]],
    cursor: sa.ColumnElement[bool],
    to_json: Callable[[Any], Json],
    large: Sequence[sa.ColumnElement[Any]] = (),
) -> Json:
    """`cursor` picks the row that `page.after` names, and must keep to what the caller may see.

    A page ends early once the columns in `large` have filled it.
    """
    descending = page.order == "desc"
    with db.connect() as connection:
        if page.after is not None:
            start = connection.execute(sa.select(*sort_by).where(cursor)).first()
            if start is None:
                raise InvalidRequest("after is not the id of an item of this list.", param="after")
            position, start_position = sa.tuple_(*sort_by), sa.tuple_(*start)
            query = query.where(position < start_position if descending else position > start_position)
        query = query.order_by(*(column.desc() if descending else column for column in sort_by))
        rows, has_more = read_rows(connection, query, page.limit, size_of(*large) if large else None)
    return as_list([to_json(row) for row in rows], has_more=has_more)


def size_of(*columns: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    sizes: list[sa.ColumnElement[int]] = [sql_function.text_size(column) for column in columns]
    return reduce(operator.add, sizes)


def read_rows(
    db: sa.Connection, query: sa.Select[Any], limit: int, size: sa.ColumnElement[int] | None, least: int = 1
) -> tuple[Sequence[sa.Row[Any]], bool]:
    """The rows that fit in a page, though never fewer than `least`, and whether more follow."""
    if size is not None:
        sized = query.with_only_columns(size.label("size"), maintain_column_froms=True).limit(limit + 1)
        total = sa.func.sum(sized.subquery().c.size).over(rows=(None, 0))
        sums = sa.select(total.label("total"), sa.func.row_number().over().label("place")).subquery()
        # PostgreSQL stops measuring at the first row that does not fit.
        too_much = sa.select(sums.c.place).where(sums.c.total > MAX_PAGE_BYTES, sums.c.place > least)
        if place := db.scalar(too_much.limit(1)):
            return db.execute(query.limit(place - 1)).all(), True
    rows = db.execute(query.limit(limit + 1)).all()
    return rows[:limit], len(rows) > limit
