"""One page of a list, by cursor."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order, PageRequest, as_list
from turnlane.db.cursors import SortBy, read_cursor, write_cursor
from turnlane.db.functions import sql_function
from turnlane.db.pool import Database

# Parsing and writing more than this would hold up the process's other requests.
MAX_PAGE_BYTES = 8 * 2**20
# The values that a row is sorted by.
Place = Sequence[object]


def read_page(
    db: Database,
    query: sa.Select[Any],
    page: PageRequest,
    sort_by: SortBy,
    named: sa.ColumnElement[bool],
    to_json: Callable[[Any], Json],
    large: Sequence[sa.ColumnElement[Any]] = (),
) -> Json:
    """Read one page of the query, as a list object of the API.

    `named` picks the row whose id is `page.after`, and must keep to what the caller may see. A page ends early once the
    columns in `large` have filled it.
    """
    with db.connect() as connection:
        query = in_order(query, sort_by, page.order, start_of(connection, page, sort_by, named))
        return page_of(connection, query, page.limit, sort_by, to_json, large)


def start_of(
    db: sa.Connection, page: PageRequest, sort_by: SortBy, named: sa.ColumnElement[bool]
) -> Place | None:
    """Return the place after which the page starts, or None for the first page.

    `page.after` is a cursor, or the id of a row, which then has to exist.
    """
    if page.after is None:
        return None
    if place := read_cursor(sort_by, page.after):
        return place
    rows = db.execute(sa.select(*sort_by).where(named).limit(2)).all()
    if len(rows) != 1:
        problem = "the id of several items" if rows else "not the id of an item"
        message = f"after is {problem} of this list. Send the next_cursor of the page before."
        raise InvalidRequest(message, param="after")
    return list(rows[0])


def in_order(query: sa.Select[Any], sort_by: SortBy, order: Order, start: Place | None) -> sa.Select[Any]:
    """The query's rows that come after `start`."""
    if start is not None:
        place, after = sa.tuple_(*sort_by), sa.tuple_(*start)
        query = query.where(place < after if order == "desc" else place > after)
    return query.order_by(*(column.desc() if order == "desc" else column for column in sort_by))


def page_of(
    db: sa.Connection,
    ordered: sa.Select[Any],
    limit: int,
    sort_by: SortBy,
    to_json: Callable[[Any], Json],
    large: Sequence[sa.ColumnElement[Any]] = (),
) -> Json:
    placed = ordered.add_columns(*(column.label(f"place_{at}") for at, column in enumerate(sort_by)))
    rows, has_more = read_rows(db, placed, limit, size_of(*large) if large else None)
    cursor = write_cursor(sort_by, rows[-1][-len(sort_by) :]) if has_more else None
    return as_list([to_json(row) for row in rows], has_more, cursor)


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
