"""Sessions in a SQLite file."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa

from turnlane.core.jsonio import dumps
from turnlane.sdk.stores.sql import SqlStore

BUSY_SECONDS = 60


class SqliteStore(SqlStore):
    _begin_snapshot = "BEGIN"
    _begin_setup = "BEGIN IMMEDIATE"

    def __init__(self, path: Path) -> None:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False)
            # A deleted session's text would otherwise stay in the file's free pages.
            connection.execute("PRAGMA secure_delete = ON")
            return connection

        # With one connection threads queue in order. With more they would poll for SQLite's one write lock.
        engine = sa.create_engine(
            "sqlite://",
            creator=connect,
            poolclass=sa.QueuePool,
            pool_size=1,
            max_overflow=0,
            pool_timeout=BUSY_SECONDS,
            json_serializer=dumps,
            hide_parameters=True,
        )
        super().__init__(str(path), path, engine)
