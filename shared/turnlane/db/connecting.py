"""Opening one connection to PostgreSQL.

This file has the one use of a private part of psycopg, `Connection.wait`. A frozen server keeps its socket open and
enforces no statement_timeout, so nothing public notices it, and a watchdog would cost a timer for each statement.
"""

from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from turnlane.config.settings import Settings
from turnlane.db.revision import check_revision, connection_name

# libpq's own defaults wait two minutes for a host that is gone, and hours for a dead connection. Values in the
# database's URL take the place of these.
_PATIENCE: dict[str, Any] = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}


class _Connection(psycopg.Connection[Any]):
    patience: float | None = None
    has_pooler = False

    def wait(self, gen: Any, interval: float = 1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.patience)
        except Exception as error:
            if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            if self.has_pooler:
                # A pooled connection has no lock_timeout, so the server would go on waiting and keep one of the
                # pooler's connections.
                with suppress(psycopg.Error):
                    self.cancel_safe(timeout=1)
            self.pgconn.finish()
            raise psycopg.OperationalError("PostgreSQL did not answer in time") from error


def connect(
    settings: Settings, role: str, patience: float | None, any_revision: bool
) -> psycopg.Connection[Any]:
    given: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(settings.require_database_url())
    if "," in str(given.get("host", "")):
        # Otherwise a restart of the primary would leave this process on a standby for good.
        given.setdefault("target_session_attrs", "read-write")
    given["application_name"] = f"{connection_name(role)} {given.get('application_name', '')}".strip()
    connection = _Connection.connect(
        psycopg.conninfo.make_conninfo(**_PATIENCE | given),
        autocommit=True,
        client_encoding="utf8",
        prepare_threshold=None,
    )
    connection.patience = patience
    try:
        # A pooler may run the next statement on another server connection, so nothing can be kept on this one.
        connection.has_pooler = _is_pooled(connection)
        if not connection.has_pooler:
            connection.prepare_threshold = 2
            # The queue's functions lock and then read, which a stricter level turns into errors.
            connection.execute("SET default_transaction_isolation = 'read committed'")
            if patience:
                # The server would go on waiting for a lock after this process has given up.
                connection.execute(f"SET lock_timeout = {round(patience * 900)}")
        if not any_revision:
            check_revision(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """Whether the connection goes through a pooler such as PgBouncer.

    A pooler makes up the process id that it gives at the start, since it has no server connection yet.
    """
    return bool(connection.execute("SELECT pg_backend_pid()").fetchall()[0][0] != connection.info.backend_pid)
