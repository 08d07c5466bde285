import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import turnlane.features
from tests.support.waiting import wait_until
from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError
from turnlane.db.columns import metadata
from turnlane.db.migrate import _upgrade, check_migrated, migrate
from turnlane.db.pool import Database


def test_migrations_give_exactly_the_tables_that_the_code_describes(queue):
    for module in pkgutil.walk_packages(turnlane.features.__path__, "turnlane.features."):
        if module.name.endswith(".tables"):
            importlib.import_module(module.name)
    with queue.db.transaction() as db:
        db.exec_driver_sql("SET LOCAL search_path = public")
        db.dialect.default_schema_name = "public"
        options = {"include_schemas": True, "version_table_schema": "turnlane"}
        assert compare_metadata(MigrationContext.configure(db, opts=options), metadata) == []


def test_several_machines_may_migrate_at_once(database_url):
    with closing(Database(Settings(database_url=database_url))) as db, ThreadPoolExecutor(3) as pool:
        with pytest.raises(ConfigError, match="turnlane migrate"):
            check_migrated(db)
        list(pool.map(migrate, [db] * 3))
        check_migrated(db)


def test_an_older_release_runs_on_a_newer_schema_but_does_not_migrate_it(queue):
    queue.sql("UPDATE turnlane.alembic_version SET version_num = '9999'")
    check_migrated(queue.db)
    with pytest.raises(ConfigError, match="newer"):
        migrate(queue.db)


def test_a_migration_lets_traffic_pass_while_it_waits_for_a_table(database_url, monkeypatch):
    with closing(Database(Settings(database_url=database_url))) as db, ThreadPoolExecutor(1) as pool:
        with monkeypatch.context() as patch, db.transaction() as connection:
            connection.exec_driver_sql("CREATE SCHEMA turnlane")
            upgrade = command.upgrade
            patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0004"))
            _upgrade(connection)
        with (
            psycopg.connect(database_url) as long_reader,
            psycopg.connect(database_url, autocommit=True) as live,
        ):
            long_reader.execute("SELECT FROM turnlane.turns")
            migrating = pool.submit(migrate, db)
            wait_until(lambda: live.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            live.execute("SELECT FROM turnlane.turns")
            assert not migrating.done()
        migrating.result()
        check_migrated(db)


def test_every_table_that_names_a_session_or_a_replay_is_erased_with_it(queue):
    naming = "SELECT attrelid FROM pg_attribute WHERE attname IN ('session_pk', 'replay_pk', 'turn_id')"
    cascading = "SELECT conrelid FROM pg_constraint WHERE confdeltype = 'c'"
    tables = f"SELECT relname FROM pg_class WHERE relkind = 'r' AND oid IN ({naming})"
    assert len(queue.sql(tables)) > 5
    assert queue.sql(f"{tables} AND oid NOT IN ({cascading})") == []
