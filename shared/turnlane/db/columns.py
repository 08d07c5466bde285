"""How tables are declared. `json` columns keep a value as it was sent; `jsonb` ones can be searched."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSON

metadata = sa.MetaData(schema="turnlane")
NOW = sa.func.clock_timestamp()
Name = sa.Text(collation="C")
Time = sa.DateTime(timezone=True)
JsonText = JSON(none_as_null=True)


class EnumText(sa.TypeDecorator[StrEnum]):
    """A text column that is read as an enum."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, enum: type[StrEnum]) -> None:
        super().__init__()
        self.enum = enum

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> StrEnum | None:
        return None if value is None else self.enum(value)


def required(name: str, type_: Any, default: str | None = None, **options: Any) -> sa.Column[Any]:
    server_default = None if default is None else sa.text(default)
    return sa.Column(name, type_, nullable=False, server_default=server_default, **options)


def optional(name: str, type_: Any, *constraints: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, *constraints, **options)


def identity() -> sa.Column[Any]:
    return sa.Column("pk", sa.BigInteger, sa.Identity(always=True), primary_key=True)


def created_at() -> sa.Column[Any]:
    return required("created_at", Time, "clock_timestamp()")


def session_pk(**options: Any) -> sa.Column[Any]:
    owner = sa.ForeignKey("sessions.pk", ondelete="CASCADE")
    return sa.Column("session_pk", sa.BigInteger, owner, nullable=False, **options)


def partial_index(name: str, *columns: str, where: str, **options: Any) -> sa.Index:
    return sa.Index(name, *columns, postgresql_where=sa.text(where), **options)
