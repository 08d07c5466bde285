"""Sessions in PostgreSQL, with messages as JSONB."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import dumps
from turnlane.sdk.stores.sql import SqlStore

POLL_SECONDS = 0.02


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"harness/{name}".encode(), digest_size=8).digest(), signed=True)


class PostgresStore(SqlStore):
    """A store whose turns each hold an advisory lock, which PostgreSQL frees as soon as the process dies.

    All of a store's locks are on one connection, so a thousand turns at once do not need a thousand.
    """

    _failures = (*SqlStore._failures, psycopg.Error)
    _begin_snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    _begin_setup = f"SELECT pg_advisory_xact_lock({_lock_key('')})"

    def __init__(self, url: str) -> None:
        try:
            # psycopg's own connect timeout is over two minutes.
            self._settings: dict[str, Any] = {"connect_timeout": 10} | conninfo_to_dict(url)
        except psycopg.Error:
            raise ConfigError(
                "The store's URL is not valid. Write postgresql://USER@HOST/DATABASE."
            ) from None
        self._lock_holder: psycopg.Connection[Any] | None = None
        self._lock_holder_guard = threading.Lock()
        engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=self._settings,
            pool_pre_ping=True,
            json_serializer=dumps,
            hide_parameters=True,
        )
        super().__init__("the PostgreSQL store", url, engine)

    def close(self) -> None:
        super().close()
        if self._lock_holder:
            self._lock_holder.close()

    @contextmanager
    def _lock_out_other_processes(self, session_id: str) -> Iterator[None]:
        key = _lock_key(session_id)
        with self._reporting():
            while not self._try_lock(key):
                time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            # A lost connection has freed the lock already.
            with self._lock_holder_guard, suppress(psycopg.OperationalError):
                if self._lock_holder:
                    self._lock_holder.execute("SELECT pg_advisory_unlock(%s)", [key])

    def _try_lock(self, key: int) -> bool:
        statement = "SELECT pg_try_advisory_lock(%s)"
        with self._lock_holder_guard:
            if self._lock_holder:
                # The server may have restarted since the last turn.
                with suppress(psycopg.OperationalError):
                    return self._lock_holder.execute(statement, [key]).fetchone() == (True,)
                self._lock_holder.close()
            self._lock_holder = psycopg.connect(autocommit=True, **self._settings)
            return self._lock_holder.execute(statement, [key]).fetchone() == (True,)
