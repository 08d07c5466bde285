"""Brings a database up to date: Alembic's revisions for the tables, then this release's SQL functions."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
import sqlalchemy as sa

from turnlane.core.errors import ConfigError
from turnlane.db import functions
from turnlane.db.failures import was_rolled_back
from turnlane.db.pool import Database

_HERE = Path(__file__).parent


def migrate(db: Database, *, drop_unused: bool = False) -> None:
    """Safe to repeat, and to run from several machines at once."""
    with _naming_privileges(), db.transaction() as connection:
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0")
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('turnlane.migrate'), 0)")
        _check_server(connection)
        connection.exec_driver_sql("CREATE SCHEMA IF NOT EXISTS turnlane")
        if (_revision(connection) or "") > latest_revision():
            raise ConfigError("This database was migrated by a newer Turnlane. Upgrade this one.")
        _upgrade(connection)
        functions.install(connection)
        if drop_unused:
            functions.drop_unused(connection)


def check_migrated(db: Database) -> None:
    """A newer schema is accepted, so that old processes can run on during a rolling deploy."""
    with db.connect() as connection:
        if (_revision(connection) or "") < latest_revision() or not functions.is_installed(connection):
            raise ConfigError("The database is not up to date. Run `turnlane migrate`.")
        # Only behind PgBouncer, where a connection cannot set it for itself.
        if connection.exec_driver_sql("SHOW default_transaction_isolation").scalar() != "read committed":
            raise ConfigError(
                "Turnlane needs read committed transactions. Run: ALTER ROLE its_role SET "
                "default_transaction_isolation = 'read committed'"
            )


@contextmanager
def _naming_privileges() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        if not isinstance(error.orig, psycopg.errors.InsufficientPrivilege):
            raise
        raise ConfigError(
            f"PostgreSQL refused the migration: {error.orig.diag.message_primary}. The role must own the schema "
            "turnlane, if that exists, and have CREATE on the database, since each release keeps its functions "
            "in a schema of its own. Run: GRANT CREATE ON DATABASE its_database TO its_role"
        ) from None


def latest_revision() -> str:
    return max(path.name[:4] for path in (_HERE / "migrations" / "versions").glob("[0-9]*.py"))


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE / "migrations").replace("%", "%%"))
    # Live traffic queues behind a migration that waits for a table lock, so the migration waits only briefly.
    connection.exec_driver_sql("SET LOCAL lock_timeout = '300ms'")
    for tries_left in reversed(range(30)):
        try:
            with connection.begin_nested():
                command.upgrade(config, "head")
            return
        except sa.exc.OperationalError as error:
            if not (tries_left and was_rolled_back(error)):
                raise
            time.sleep(0.1)


def _revision(connection: sa.Connection) -> str | None:
    if connection.exec_driver_sql("SELECT to_regclass('turnlane.alembic_version')").scalar() is None:
        return None
    return connection.exec_driver_sql("SELECT version_num FROM turnlane.alembic_version").scalar()


def _check_server(connection: sa.Connection) -> None:
    if (connection.dialect.server_version_info or (0,)) < (14,):
        raise ConfigError("Turnlane needs PostgreSQL 14 or later.")
    if connection.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
        raise ConfigError("The database's encoding is not UTF8. Create it with ENCODING 'UTF8'.")
