"""A place in a sorted list, as text for a client. It holds the values sorted by, so it needs no row to exist."""

import base64
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import clean_text

SortBy = Sequence[sa.ColumnElement[Any]]
_PREFIX = "cursor_"


def write_cursor(sort_by: SortBy, place: Sequence[object]) -> str:
    named = {column.name: value for column, value in zip(sort_by, place, strict=True)}
    text = json.dumps(named, default=datetime.isoformat, separators=(",", ":"), ensure_ascii=False)
    return _PREFIX + base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def read_cursor(sort_by: SortBy, text: str) -> list[object] | None:
    """Return the place that a cursor holds, or None if the text is no cursor, and so may be an id."""
    if not text.startswith(_PREFIX):
        return None
    try:
        named = json.loads(base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "=="))
    except (ValueError, RecursionError):
        return None
    try:
        if list(named) == [column.name for column in sort_by]:
            return [_value_for(column, named[column.name]) for column in sort_by]
    except (ValueError, TypeError):
        pass
    raise InvalidRequest("after is a cursor of another list, or of another sort.", param="after")


def _value_for(column: sa.ColumnElement[Any], value: Any) -> object:
    kind = column.type.python_type
    if kind is datetime and 1000 < (time := datetime.fromisoformat(value)).year < 9999 and time.tzinfo:
        return time
    if kind is str and isinstance(value, str):
        return clean_text(value)
    if kind is int and type(value) is int and abs(value) < 2**63:
        return value
    raise ValueError
