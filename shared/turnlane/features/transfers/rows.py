"""Reading a session's rows out of the exported tables, and putting them back. Those that come in are not trusted."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import Owner, SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.messages import message_problem
from turnlane.core.urls import without_password
from turnlane.features.description import Exported
from turnlane.features.installed import exported_tables
from turnlane.features.transfers.lines import Row
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions

_GIVEN_ANEW = ("session_pk", "tenant", "scope")
_MESSAGES = {"messages": ["message"], "turns": ["input", "output"], "progress": ["messages"]}
# Tables whose rows are looked up by their id alone, and the columns besides "..._id" that hold such an id.
_NAMED = ("turns", "approvals", "tasks")
_NAMING = ("merged_into", "replaces", "replaced_by", "handed_over_by", "result")
_OF_THE_QUEUE = dict.fromkeys(("source_pk", "seal", "ready_at", "ready_agent", "worker")) | {
    "priority": 0,
    "epoch": 0,
}
SESSION = Exported(
    sessions, _OF_THE_QUEUE | {"id": None, "hash": None}, of_session=lambda pk: sessions.c.pk == pk
)


def read_rows(db: sa.Connection, session_pk: int) -> Iterator[Row]:
    """Yield all of a session's exported rows, its own row first. Passwords in URLs are hidden."""
    found = db.execute(_all_rows(), {"pk": session_pk}, execution_options={"yield_per": 50})
    for name, text in found:
        if (urls := _tables()[name].urls) and "@" in text:
            row = json.loads(text)
            text = jsonio.dumps(row | {url: row[url] and without_password(row[url]) for url in urls})
        yield name, text


def insert_rows(
    db: sa.Connection, key: SessionKey, session_pk: int, name: str, texts: list[str], **given: Any
) -> None:
    """Insert rows into one table, for this session.

    A column that the rows lack gets its default, so those of an older release fit.
    """
    if (exported := _tables().get(name)) is None:
        raise unreadable(f'it has rows of the table "{name[:100]}"')
    table, columns = exported.table, _checked_columns(exported, texts)
    anew = {"session_pk": session_pk, "tenant": key.tenant, "scope": key.scope, **exported.local, **given}
    anew = {column: value for column, value in anew.items() if column in table.c}
    source = sa.func.json_populate_recordset(
        sa.literal_column(f"NULL::{table.fullname}"),
        sa.cast(sa.literal(f"[{','.join(texts)}]", sa.Text), sa.JSON),
    ).table_valued(*columns)
    columns = [column for column in columns if column not in anew]
    fixed = (
        sa.cast(sa.literal(value, table.c[column].type), table.c[column].type)
        for column, value in anew.items()
    )
    rows = sa.select(*(source.c[column] for column in columns), *fixed)
    is_own = _of_session(exported, sa.literal(session_pk)) if exported is not SESSION else sa.true()
    if not all(db.scalars(table.insert().from_select([*columns, *anew], rows).returning(is_own))):
        raise unreadable("it has rows of another session")


def names_others_rows(db: sa.Connection, owner: Owner, rows: list[Row]) -> bool:
    """Whether the rows refer to a turn, an approval or a task of another tenant or scope.

    Code that followed such an id would show or change what that one has.
    """
    ids = sa.literal(list({each for name, text in rows for each in _ids_in(name, text)}), ARRAY(sa.Text))
    found = (
        sa.exists().where(table.c.id == sa.any_(ids), table.c.session_pk == sessions.c.pk, ~owned_by(owner))
        for table in (_tables()[name].table for name in _NAMED)
    )
    return bool(db.scalar(sa.select(sa.or_(*found))))


def _ids_in(name: str, text: str) -> list[str]:
    row: Json = json.loads(text)
    if name == "steps":
        row.pop("result", None)
    ids = [value for column, value in row.items() if column.endswith("_id") or column in _NAMING]
    ids += [asked[0] for asked in row.get("approvals") or ()]
    ids += [((row.get("options") or {}).get(option) or {}).get("id") for option in ("task", "decision")]
    return [each for each in ids if isinstance(each, str)]


def unreadable(why: str) -> InvalidRequest:
    return InvalidRequest(f'Its "stored" cannot be read: {why}.', code="invalid_export")


def _checked_columns(exported: Exported, texts: list[str]) -> list[str]:
    known, columns = {column.name for column in _columns(exported)}, list[str]()
    for text in texts:
        row: Json = json.loads(text)
        columns = columns or list(row)
        if list(row) != columns or not known >= row.keys():
            raise unreadable(f"a row of {exported.table.name} has other columns")
        for value in filter(None, map(row.get, _MESSAGES.get(exported.table.name, ()))):
            if problem := next(
                filter(None, map(message_problem, value if isinstance(value, list) else [value])), None
            ):
                raise unreadable(f"a message {problem}")
    return columns


@cache
def _tables() -> dict[str, Exported]:
    return {"sessions": SESSION} | exported_tables()


def _columns(exported: Exported) -> list[sa.Column[Any]]:
    left_out = (*_GIVEN_ANEW, *exported.local)
    return [
        each for each in exported.table.c if not (each.identity or each.computed or each.name in left_out)
    ]


def _of_session(exported: Exported, pk: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    return exported.of_session(pk) if exported.of_session else exported.table.c.session_pk == pk


@cache
def _all_rows() -> sa.Select[Any, Any]:
    """The query for all of a session's rows. It is one statement, since most of a session's tables are empty."""
    selects = []
    for rank, (name, exported) in enumerate(_tables().items()):
        own = sa.select(*_columns(exported)).correlate(exported.table).subquery()
        row = sa.select(sa.func.row_to_json(own.table_valued())).scalar_subquery()
        place = sa.func.row_number().over(order_by=list(exported.table.primary_key))
        fields = (sa.literal(rank).label("rank"), place.label("place"), sa.literal(name).label("name"))
        select = sa.select(*fields, sa.cast(row, sa.Text).label("row")).select_from(exported.table)
        selects.append(select.where(_of_session(exported, sa.bindparam("pk", type_=sa.BigInteger))))
    rows = sa.union_all(*selects).subquery()
    return sa.select(rows.c.name, rows.c.row).order_by(rows.c.rank, rows.c.place)
