"""The connection pool."""

import functools
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError
from turnlane.db.auditing import begin_audited, due_entry
from turnlane.db.batching import Batcher
from turnlane.db.connecting import connect
from turnlane.db.failures import (
    database_unavailable,
    is_disk_full,
    is_on_standby,
    is_transient,
    reason_of,
    was_rolled_back,
)
from turnlane.db.revision import SCHEMA, check_revision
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
        self,
        settings: Settings,
        role: str = "command",
        connections: int | None = None,
        patience: float | None = 15,
        any_revision: bool = False,
    ) -> None:
        """A statement that has no answer after `patience` seconds is given up, and its connection closed."""
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=functools.partial(connect, settings, role, patience, any_revision),
            isolation_level="AUTOCOMMIT",
            pool_size=connections or settings.database_connections,
            max_overflow=0,
            pool_timeout=_POOL_SECONDS,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            hide_parameters=True,
        )
        self.failed_at = float("-inf")
        self._serving = role in ("web", "worker")
        self.batched = Batcher(self.fetch, self.call)
        self._shares = Shares(connections or settings.database_connections)
        self._disk_full_at = self._logged_at = float("-inf")
        sa.event.listen(self.engine, "checkout", self._replace_if_dead)

    def call(self, function: str, **arguments: object) -> Any:
        """Run one function of the .sql files as its own transaction, in one round trip."""
        if due_entry():
            # The entry of the audit trail has to commit with the function's changes.
            with self.transaction() as connection:
                return call(connection, function, **arguments)
        with self._within_share():
            return self.fetch(_call_statement(function, tuple(arguments)), tuple(arguments.values()))

    def check_writable(self) -> None:
        """Raise Unavailable unless PostgreSQL takes writes.

        A full disk shows only when a write fails, so that is remembered for a while.
        """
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

    def connect(self) -> AbstractContextManager[sa.Connection]:
        """A connection on which each statement commits by itself, unless an entry of the audit trail is due."""
        return self.transaction() if due_entry() else self._connect()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with self._within_share(), self._translating_errors(), self.engine.connect() as connection:
            try:
                yield connection
            except sa.exc.DBAPIError as error:
                if is_on_standby(error):
                    connection.invalidate()
                raise

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[sa.Connection]:
        """Open a transaction, which commits at the end of the block.

        With `snapshot`, all its reads see one moment, so it need not lock what it only reads.
        """
        with self._connect() as connection:
            connection.execution_options(isolation_level="REPEATABLE READ" if snapshot else "READ COMMITTED")
            with begin_audited(connection, entry) if (entry := due_entry()) else connection.begin():
                connection.execute(_TIMEOUTS)
                yield connection

    def check_usable(self) -> None:
        """Raise WrongRevision or ConfigError if this process must not use the database."""
        with self.connect() as connection:
            driver: Any = connection.connection.driver_connection
            check_revision(driver)
            # The level can differ only behind PgBouncer, where a connection cannot set it for itself.
            if connection.exec_driver_sql("SHOW default_transaction_isolation").scalar() != "read committed":
                raise ConfigError(
                    "Turnlane needs read committed transactions. Run: ALTER ROLE its_role SET "
                    "default_transaction_isolation = 'read committed'"
                )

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
        """Wait until the request's tenant may have another connection.

        One tenant's slow or blocked requests get three quarters of the connections at most.
        """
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
        """Ping a connection that has been idle, or was last used before a failure, and have it replaced if it is dead.

        A restart of PostgreSQL must not cost one failed request for each pooled connection.
        """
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
