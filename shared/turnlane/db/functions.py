"""The SQL functions: every .sql file, with the features' hooks filled in, in this release's schema."""

import re
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from turnlane.core.errors import ConfigError
from turnlane.core.validation import suggest
from turnlane.db.revision import SCHEMA, SQL_FILES

# The SQL that goes in place of each line "-- hook: NAME", by that name.
Hooks = Mapping[str, Sequence[str]]

# For use in a query, as in `sql_function.turn_json(...)`.
sql_function = getattr(sa.func, SCHEMA)

_HOOK = re.compile(r"-- hook: (\w+)$", re.MULTILINE)
_OF_ANY_RELEASE = sa.text("SELECT nspname FROM pg_namespace WHERE nspname ~ '^turnlane_[0-9a-f]{16}$'")


def compose(hooks: Hooks) -> str:
    """Join all .sql files into one script, with the features' SQL pasted into the hooks.

    Calling the hooks by name at run time would lose PostgreSQL's cached plans.
    """
    source = "\n".join(path.read_text(encoding="utf-8") for path in SQL_FILES)
    known = set(_HOOK.findall(source))
    if unknown := hooks.keys() - known:
        raise ConfigError(f'There is no SQL hook "{min(unknown)}". {suggest(min(unknown), known)}')
    return _HOOK.sub(lambda line: "\n".join(hooks.get(line[1], ())), source)


def drop_functions(db: sa.Connection) -> None:
    for name in db.scalars(_OF_ANY_RELEASE).all():
        db.execute(sa.schema.DropSchema(name, cascade=True))


def install_functions(db: sa.Connection, hooks: Hooks) -> None:
    # The functions run with their caller's rights, so using the schema gives a role nothing more.
    db.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}; GRANT USAGE ON SCHEMA {SCHEMA} TO PUBLIC")
    # Bodies are not checked, so that a function may name one from a later file.
    db.exec_driver_sql(f"SET LOCAL search_path = {SCHEMA}, turnlane; SET LOCAL check_function_bodies = off")
    db.exec_driver_sql(compose(hooks), execution_options={"no_parameters": True})
