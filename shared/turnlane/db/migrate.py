"""Brings a database up to date: Alembic's revisions for the tables, then this release's SQL functions."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError
from turnlane.db.functions import Hooks, drop_functions, install_functions
from turnlane.db.live_processes import end_rebuilds, refuse_live_processes
from turnlane.db.pool import Database
from turnlane.db.revision import MIGRATION_LOCK, MIGRATIONS, is_current


def migrate(settings: Settings, hooks: Hooks) -> None:
    """Migrate in one transaction. It is safe to repeat, and to run from several machines at once."""
    with (
        closing(Database(settings, "migrate", connections=1, patience=None, any_revision=True)) as database,
        _naming_privileges(),
        database.transaction() as db,
    ):
        db.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0")
        db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
        _check_server(db)
        connection: Any = db.connection.driver_connection
        if is_current(connection):
            return
        if db.scalar(sa.select(sa.func.to_regclass("turnlane.workers"))):
            refuse_live_processes(db, settings)
            end_rebuilds(db)
        # With everything stopped, only an outside reader such as pg_dump can hold a table.
        db.exec_driver_sql("SET LOCAL lock_timeout = '10s'; CREATE SCHEMA IF NOT EXISTS turnlane")
        drop_functions(db)
        _upgrade(db)
        install_functions(db, hooks)


@contextmanager
def _naming_privileges() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        if not isinstance(error.orig, psycopg.errors.InsufficientPrivilege):
            raise
        raise ConfigError(
            f"PostgreSQL refused the migration: {error.orig.diag.message_primary}. The role must own Turnlane's "
            "schemas, if they exist, and have CREATE on the database, since each release keeps its functions "
            "in a schema of its own. Run: GRANT CREATE ON DATABASE its_database TO its_role"
        ) from None


def _upgrade(db: sa.Connection) -> None:
    config = Config(attributes={"connection": db})
    folders = "\n".join({str(path.parent) for path in MIGRATIONS})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    config.set_main_option("version_locations", folders.replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    command.upgrade(config, "head")


def _check_server(db: sa.Connection) -> None:
    if (db.dialect.server_version_info or (0,)) < (14,):
        raise ConfigError("Turnlane needs PostgreSQL 14 or later.")
    if db.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
        raise ConfigError("The database's encoding is not UTF8. Create it with ENCODING 'UTF8'.")
