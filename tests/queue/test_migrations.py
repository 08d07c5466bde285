import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import turnlane.features
from turnlane.config.settings import Settings
from turnlane.db.columns import metadata
from turnlane.db.migrate import migrate
from turnlane.db.pool import Database
from turnlane.db.revision import SCHEMA, WrongRevision
from turnlane.features.installed import sql_hooks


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
    settings = Settings(database_url=database_url)
    with closing(Database(settings)) as db, ThreadPoolExecutor(3) as pool:
        with pytest.raises(WrongRevision, match="turnlane migrate"):
            db.check_usable()
        list(pool.map(migrate, [settings] * 3, [sql_hooks()] * 3))
        db.check_usable()


def test_a_newer_database_is_neither_used_nor_migrated(queue):
    queue.sql("UPDATE turnlane.alembic_version SET version_num = '9999'")
    with closing(Database(queue.settings)) as db, pytest.raises(WrongRevision, match=r"9999.*newer"):
        db.fetch("SELECT count(*) FROM turnlane.sessions", [])
    with pytest.raises(WrongRevision, match="newer"):
        migrate(queue.settings, sql_hooks())


def test_a_dump_without_the_functions_gets_them_back(queue):
    queue.sql(f"DROP SCHEMA {SCHEMA} CASCADE")
    migrate(queue.settings, sql_hooks())
    assert queue.turn(queue.submit("s"))["status"] == "queued"


def test_every_table_that_names_a_session_or_a_replay_is_erased_with_it(queue):
    naming = "SELECT attrelid FROM pg_attribute WHERE attname IN ('session_pk', 'replay_pk', 'turn_id')"
    cascading = "SELECT conrelid FROM pg_constraint WHERE confdeltype = 'c'"
    tables = f"SELECT relname FROM pg_class WHERE relkind = 'r' AND oid IN ({naming})"
    assert len(queue.sql(tables)) > 5
    assert queue.sql(f"{tables} AND oid NOT IN ({cascading})") == []
