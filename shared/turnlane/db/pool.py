"""The connection pool."""

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.pq import TransactionStatus
from sqlalchemy.pool import ConnectionPoolEntry

from turnlane.core.loops import start_loop
from turnlane.core.settings import Settings
from turnlane.db.batching import Batcher
from turnlane.db.failures import database_unavailable, is_transient, was_rolled_back
from turnlane.db.functions import NOTE_USE_SECONDS, SCHEMA, note_use

_PING_AFTER_IDLE_SECONDS = 1.0
# A process frozen inside a transaction would otherwise hold its session's lock for ever.
_TIMEOUTS = sa.text(
    "SELECT set_config('idle_in_transaction_session_timeout', '8s', true),"
    " set_config('lock_timeout', '10s', true)"
)


class Database:
    def __init__(
        self, settings: Settings, connections: int | None = None, patience: float | None = 15
    ) -> None:
        """A statement that has no answer after `patience` seconds is given up, and its connection closed."""
        url = settings.require_database_url()

        class Connection(psycopg.Connection[Any]):
            # A frozen server keeps its socket open, so no network timeout notices it.
            def wait(self, gen: Any, interval: float = 1, timeout: float | None = None) -> Any:
                try:
                    return super().wait(gen, interval, timeout or patience)
                except Exception as error:
                    if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                        raise
                    self.pgconn.finish()
                    raise psycopg.OperationalError("PostgreSQL did not answer in time") from error

        def connect() -> psycopg.Connection[Any]:
            return Connection.connect(
                url,
                # The defaults wait two minutes for a host that is gone, and hours for a dead connection.
                connect_timeout=3,
                tcp_user_timeout=10_000,
                keepalives_idle=5,
                keepalives_interval=2,
                client_encoding="utf8",
                fallback_application_name="turnlane",
                # In transaction mode PgBouncer may run the next statement on another server connection.
                prepare_threshold=None if settings.pgbouncer else 2,
            )

        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=connect,
            isolation_level="AUTOCOMMIT",
            pool_size=connections or settings.database_connections,
            max_overflow=0,
            pool_timeout=10,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            hide_parameters=True,
        )
        self.failed_at = float("-inf")
        self.batched = Batcher(self)
        sa.event.listen(self.engine, "checkout", self._replace_if_dead)

    def call(self, function: str, **arguments: object) -> Any:
        """Run one function of the .sql files as its own transaction, in one round trip."""
        return self.fetch(_call_statement(function, tuple(arguments)), tuple(arguments.values()))

    def fetch(self, statement: str, parameters: Sequence[object]) -> Any:
        """The one value that a statement gives, without SQLAlchemy's cost for each statement."""
        with self._translating_errors():
            pooled = self.engine.raw_connection()
            try:
                connection: Any = pooled.driver_connection
                return connection.execute(statement, parameters).fetchone()[0]
            except BaseException as error:
                if not was_rolled_back(error):
                    pooled.invalidate()
                raise
            finally:
                pooled.close()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection on which each statement commits by itself."""
        with self._translating_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.connect() as connection:
            connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                connection.execute(_TIMEOUTS)
                yield connection

    def keep_functions(self) -> None:
        """For a process that serves: `turnlane migrate --drop-unused` then leaves its functions alone."""

        def note() -> None:
            with self.connect() as connection:
                note_use(connection)

        start_loop("functions", note, NOTE_USE_SECONDS)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            if not is_transient(getattr(error, "orig", error)):
                raise
            if not was_rolled_back(error):
                self.failed_at = time.monotonic()
            raise database_unavailable() from error

    def _replace_if_dead(self, connection: Any, entry: ConnectionPoolEntry, _proxy: object) -> None:
        """A restart of PostgreSQL must not cost one failed request for each pooled connection."""
        now = time.monotonic()
        used_at, entry.info["used_at"] = entry.info.get("used_at", now), now
        if now - used_at > _PING_AFTER_IDLE_SECONDS or used_at < self.failed_at:
            try:
                connection.execute("")
            except psycopg.Error as error:
                del entry.info["used_at"]
                raise sa.exc.DisconnectionError from error


def call(connection: sa.Connection, function: str, **arguments: object) -> Any:
    """Run one function of the .sql files inside the caller's transaction."""
    statement = _call_statement(function, tuple(arguments))
    return connection.exec_driver_sql(statement, tuple(arguments.values())).scalar()


@functools.cache
def _call_statement(function: str, names: tuple[str, ...]) -> str:
    return f"SELECT {SCHEMA}.{function}({', '.join(f'p_{name} => %s' for name in names)})"
