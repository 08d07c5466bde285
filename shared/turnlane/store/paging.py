"""One page of a list, by cursor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json

Order = Literal["asc", "desc"]


@dataclass(frozen=True)
class PageRequest:
    limit: int = 100
    after: str | None = None
    order: Order = "asc"


def read_page(
    db: sa.Connection,
    query: sa.Select[Any],
    page: PageRequest,
    *,
    sort_by: Sequence[sa.ColumnElement[Any]],
    cursor: sa.ColumnElement[bool],
    to_json: Callable[[Any], Json],
) -> Json:
    """`cursor` picks the row that `page.after` names, and must keep to what the caller may see."""
    descending = page.order == "desc"
    if page.after is not None:
        start = db.execute(sa.select(*sort_by).where(cursor)).first()
        if start is None:
            raise InvalidRequest("after is not the id of an item of this list.", param="after")
        position, start_position = sa.tuple_(*sort_by), sa.tuple_(*start)
        query = query.where(position < start_position if descending else position > start_position)
    query = query.order_by(*(column.desc() if descending else column for column in sort_by))
    rows = db.execute(query.limit(page.limit + 1)).all()
    return as_list([to_json(row) for row in rows[: page.limit]], has_more=len(rows) > page.limit)


def as_list(data: list[Json], has_more: bool = False) -> Json:
    first_id, last_id = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {"object": "list", "data": data, "first_id": first_id, "last_id": last_id, "has_more": has_more}
