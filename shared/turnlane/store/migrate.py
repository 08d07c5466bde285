"""Brings a database up to date: Alembic's revisions for the tables, then the functions in store/sql."""

import re
from pathlib import Path

import sqlalchemy as sa

from turnlane.core.errors import ConfigError
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.store.database import Database
from turnlane.store.tenants import ensure_tenant

_HERE = Path(__file__).parent
# A plan cached while a table was small would go on scanning it after it has grown.
_FUNCTION_SETTINGS = (
    "SET search_path = turnlane SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off"
    " SET plan_cache_mode = force_generic_plan"
)
# Only other functions call one marked /* inner */, so it runs under their settings and is spared the cost.
_NEEDS_SETTINGS = re.compile(r"LANGUAGE plpgsql(?! /\* inner \*/)")


def migrate(db: Database) -> None:
    """Safe to repeat, and to run from several machines at once."""
    from alembic import command
    from alembic.config import Config

    with db.transaction() as connection:
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('turnlane.migrate'), 0)")
        # A migration that queues for a table's lock makes all live traffic queue behind it.
        connection.exec_driver_sql("SET LOCAL lock_timeout = '10s'")
        _check_server(connection)
        connection.exec_driver_sql("CREATE SCHEMA IF NOT EXISTS turnlane")
        if (_revision(connection) or "") > latest_revision():
            raise ConfigError("This database was migrated by a newer Turnlane. Upgrade this one.")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_HERE / "migrations").replace("%", "%%"))
        command.upgrade(config, "head")
        _install_functions(connection)
        ensure_tenant(connection, DEFAULT_TENANT)


def check_migrated(db: Database) -> None:
    """A newer schema is accepted, so that old processes can run on during a rolling deploy."""
    with db.connect() as connection:
        if (_revision(connection) or "") < latest_revision():
            raise ConfigError("The database is not up to date. Run `turnlane migrate`.")


def latest_revision() -> str:
    return max(path.name[:4] for path in (_HERE / "migrations" / "versions").glob("[0-9]*.py"))


def _revision(connection: sa.Connection) -> str | None:
    if connection.exec_driver_sql("SELECT to_regclass('turnlane.alembic_version')").scalar() is None:
        return None
    return connection.exec_driver_sql("SELECT version_num FROM turnlane.alembic_version").scalar()


def _check_server(connection: sa.Connection) -> None:
    if (connection.dialect.server_version_info or (0,)) < (14,):
        raise ConfigError("Turnlane needs PostgreSQL 14 or later.")
    if connection.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
        raise ConfigError("The database's encoding is not UTF8. Create it with ENCODING 'UTF8'.")


def _install_functions(connection: sa.Connection) -> None:
    connection.exec_driver_sql("SET LOCAL search_path = turnlane")
    for path in sorted((_HERE / "sql").glob("*.sql")):
        source = path.read_text(encoding="utf-8")
        source = _NEEDS_SETTINGS.sub(f"LANGUAGE plpgsql {_FUNCTION_SETTINGS}", source)
        connection.exec_driver_sql(source.replace("%", "%%"))
