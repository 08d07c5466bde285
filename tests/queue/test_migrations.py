import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import turnlane.store
from turnlane.core.errors import ConfigError
from turnlane.core.settings import Settings
from turnlane.store.database import Database
from turnlane.store.migrate import check_migrated, migrate
from turnlane.store.tables import metadata


def test_migrations_give_exactly_the_tables_that_the_code_describes(queue):
    for module in pkgutil.iter_modules(turnlane.store.__path__):
        if module.name.endswith("_tables"):
            importlib.import_module(f"turnlane.store.{module.name}")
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
