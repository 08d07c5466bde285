"""One page of a list, by cursor."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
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
        if not large:
            rows = connection.execute(query.limit(page.limit + 1)).all()
            return as_list([to_json(row) for row in rows[: page.limit]], has_more=len(rows) > page.limit)
        size = reduce(operator.add, (sql_function.text_size(column) for column in large))
        measuring = query.with_only_columns(size, maintain_column_froms=True)
        sizes = connection.scalars(measuring.limit(page.limit + 1)).all()
        count = max(bisect_right(list(accumulate(sizes[: page.limit])), MAX_PAGE_BYTES), 1)
        rows = connection.execute(query.limit(count)).all()
    return as_list([to_json(row) for row in rows], has_more=len(sizes) > count)
