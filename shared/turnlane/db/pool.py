"""The connection pool."""

import functools
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.pq import TransactionStatus
from sqlalchemy.pool import ConnectionPoolEntry

from turnlane.config.settings import Settings
from turnlane.db.batching import Batcher
from turnlane.db.failures import (
    database_unavailable,
    is_disk_full,
    is_on_standby,
    is_transient,
    reason_of,
    was_rolled_back,
)
from turnlane.db.functions import NOTE_USE_SECONDS, SCHEMA, note_use
from turnlane.process.loops import start_loop
from turnlane.process.requester import requester
from turnlane.process.shares import Shares

log = logging.getLogger(__name__)

_PING_AFTER_IDLE_SECONDS = 1.0
_POOL_SECONDS = 10
_DISK_FULL_SECONDS = 5
_LOG_SECONDS = 10
_has_share = ContextVar("has_share", default=False)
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

        given = psycopg.conninfo.conninfo_to_dict(url)
        if "," in str(given.get("host", "")):
            # Otherwise a restart of the primary would leave this process on a standby for good.
            url = psycopg.conninfo.make_conninfo("target_session_attrs=read-write", **given)

        def connect() -> psycopg.Connection[Any]:
            connection = Connection.connect(
                url,
                autocommit=True,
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
            if not settings.pgbouncer:
                # The queue's functions lock and then read, which a stricter level turns into errors.
                connection.execute("SET default_transaction_isolation = 'read committed'")
            return connection

        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=connect,
            isolation_level="AUTOCOMMIT",
            pool_size=connections or settings.database_connections,
            max_overflow=0,
            pool_timeout=_POOL_SECONDS,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            hide_parameters=True,
        )
        self.failed_at = float("-inf")
        self._serving = False
        self.batched = Batcher(self)
        self._shares = Shares(connections or settings.database_connections)
        self._disk_full_at = self._logged_at = float("-inf")
        sa.event.listen(self.engine, "checkout", self._replace_if_dead)

    def call(self, function: str, **arguments: object) -> Any:
        """Run one function of the .sql files as its own transaction, in one round trip."""
        with self._within_share():
            return self.fetch(_call_statement(function, tuple(arguments)), tuple(arguments.values()))

    def check_writable(self) -> None:
        """Raises Unavailable. A full disk shows only when a write fails, so that is remembered for a while."""
        if time.monotonic() - self._disk_full_at < _DISK_FULL_SECONDS:
            raise database_unavailable(psycopg.errors.DiskFull())
        self.call("check_writable")

    def fetch(self, statement: str, parameters: Sequence[object]) -> Any:
        """The one value that a statement gives, without SQLAlchemy's cost for each statement."""
        with self._translating_errors():
            pooled = self.engine.raw_connection()
            try:
                connection: Any = pooled.driver_connection
                return connection.execute(statement, parameters).fetchone()[0]
            except BaseException as error:
                if not was_rolled_back(error) or is_on_standby(error):
                    pooled.invalidate()
                raise
            finally:
                pooled.close()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection on which each statement commits by itself."""
        with self._within_share(), self._translating_errors(), self.engine.connect() as connection:
            try:
                yield connection
            except sa.exc.DBAPIError as error:
                if is_on_standby(error):
                    connection.invalidate()
                raise

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[sa.Connection]:
        """With `snapshot`, all its reads see one moment, so it need not lock what it only reads."""
        with self.connect() as connection:
            connection.execution_options(isolation_level="REPEATABLE READ" if snapshot else "READ COMMITTED")
            with connection.begin():
                connection.execute(_TIMEOUTS)
                yield connection

    def keep_functions(self) -> None:
        """For a process that serves: `turnlane migrate --drop-unused` then leaves its functions alone."""
        self._serving = True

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
            self._note_trouble(error)
            raise database_unavailable(error) from error

    def _note_trouble(self, error: BaseException) -> None:
        now = time.monotonic()
        if is_disk_full(error):
            self._disk_full_at = now
        if self._serving and now - self._logged_at > _LOG_SECONDS:
            self._logged_at = now
            log.warning("A statement could not be run on PostgreSQL", extra={"error": reason_of(error)})

    @contextmanager
    def _within_share(self) -> Iterator[None]:
        """One tenant's slow or blocked requests get three quarters of the connections at most."""
        client = requester.get()
        if client is None or _has_share.get():
            yield
            return
        if not self._shares.take({client.tenant: 3}, _POOL_SECONDS):
            raise database_unavailable()
        _has_share.set(True)
        try:
            yield
        finally:
            _has_share.set(False)
            self._shares.give_back({client.tenant: 3})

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
