"""The tables and statements that the SQLite and PostgreSQL stores share. None is the queue's."""

import json

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from turnlane.core.signing import SignedMessage
from turnlane.sdk.stores.base import Store
from turnlane.sdk.stores.record import FORMAT_VERSION, Record

tables = sa.MetaData()
formats = sa.Table("harness_format", tables, sa.Column("version", sa.Integer, nullable=False))
sessions = sa.Table(
    "harness_sessions",
    tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("revision", sa.Text, nullable=False),
    # Not JSONB, which would reorder keys and respell numbers.
    sa.Column("state", sa.JSON, nullable=False),
    sa.Column("metadata", sa.JSON, nullable=False),
    sa.Column("memory", sa.JSON(none_as_null=True)),
    sa.Column("seal", sa.Text),
)
messages = sa.Table(
    "harness_messages",
    tables,
    sa.Column("session_id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("message", sa.JSON().with_variant(JSONB(), "postgresql"), nullable=False),
    sa.Column("signature", sa.Text),
)


class SqlStore(Store):
    _failures: tuple[type[Exception], ...] = (SQLAlchemyError, json.JSONDecodeError)
    # Begins a transaction whose statements all see the same data.
    _begin_snapshot: str
    # Begins a transaction that keeps out other processes that are making the tables.
    _begin_setup: str

    def __init__(self, name: str, place: object, engine: sa.Engine) -> None:
        super().__init__(name, place)
        self._engine = engine
        with self._reporting(), engine.begin() as db:
            if not sa.inspect(db).has_table(formats.name):
                db.exec_driver_sql(self._begin_setup)
                tables.create_all(db)
                if db.scalar(sa.select(formats.c.version)) is None:
                    db.execute(formats.insert().values(version=FORMAT_VERSION))
            self._check_version(db.scalar(sa.select(formats.c.version)))

    def close(self) -> None:
        super().close()
        self._engine.dispose()

    def _read(self, session_id: str, cached: Record | None) -> Record | None:
        with self._engine.begin() as db:
            db.exec_driver_sql(self._begin_snapshot)
            found = db.execute(sessions.select().where(sessions.c.id == session_id)).mappings().first()
            if found is None:
                return None
            if cached and cached.revision == found["revision"]:
                return cached
            rows = db.execute(
                sa.select(messages.c.position, messages.c.message, messages.c.signature)
                .where(messages.c.session_id == session_id)
                .order_by(messages.c.position)
            )
            head = {name: value for name, value in found.items() if name != "id"}
            return Record.from_stored(session_id, head, [SignedMessage(*row) for row in rows])

    def _write(self, record: Record, expected: str | None, kept: int) -> bool:
        session_id = record.session_id
        with self._engine.begin() as db:
            if expected is None:
                try:
                    db.execute(sessions.insert(), {"id": session_id, **record.head()})
                except IntegrityError:
                    db.rollback()
                    return False
            else:
                unchanged = sessions.update().where(
                    sessions.c.id == session_id, sessions.c.revision == expected
                )
                if db.execute(unchanged.values(record.head())).rowcount == 0:
                    return False
            if kept == 0:
                db.execute(messages.delete().where(messages.c.session_id == session_id))
            if rows := record.rows[kept:]:
                db.execute(messages.insert(), [{"session_id": session_id, **row._asdict()} for row in rows])
        return True

    def _ids(self) -> list[str]:
        with self._engine.connect() as db:
            return list(db.scalars(sa.select(sessions.c.id)))

    def _delete(self, session_id: str) -> None:
        with self._engine.begin() as db:
            db.execute(sessions.delete().where(sessions.c.id == session_id))
            db.execute(messages.delete().where(messages.c.session_id == session_id))
