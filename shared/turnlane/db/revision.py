"""Which database a process may use: one that its own release has migrated, and no other."""

import hashlib
import os
import socket
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psycopg

from turnlane.core.errors import Unavailable

_ROOT = Path(__file__).parents[1]
SQL_FILES = sorted(_ROOT.rglob("*.sql"))
MIGRATIONS = [*_ROOT.glob("db/migrations/versions/[0-9]*.py"), *_ROOT.glob("features/*/migrations/[0-9]*.py")]
REVISION = max(path.name[:4] for path in MIGRATIONS)

# The features' descriptions are among these, because their hooks become part of the functions.
_SOURCES = [*SQL_FILES, *sorted(_ROOT.glob("features/*.py")), *sorted(_ROOT.glob("features/*/feature.py"))]
_PARTS = [version("turnlane"), REVISION, *(path.read_text("utf-8") for path in _SOURCES)]
_HASH = hashlib.sha256("\0".join(_PARTS).encode())
# Where this release's SQL functions are. A process of another release cannot call them by mistake.
SCHEMA = f"turnlane_{_HASH.hexdigest()[:16]}"
# How the names of this release's connections start.
OWN_NAME = f"turnlane {REVISION}.{_HASH.hexdigest()[:6]}"
MIGRATION_LOCK = "hashtext('turnlane.migrate'), 0"


class WrongRevision(Unavailable):
    code = "not_migrated"


def connection_name(role: str) -> str:
    """What pg_stat_activity shows of this process. `turnlane migrate` finds live processes by it."""
    return f"{OWN_NAME} {role} {os.getpid()}@{socket.gethostname()}"


def is_current(connection: psycopg.Connection[Any]) -> bool:
    """Whether this release has migrated the database. Raises WrongRevision if a newer one has."""

    def value(expression: str) -> Any:
        return connection.execute(f"SELECT ({expression})").fetchall()[0][0]

    if not value("to_regclass('turnlane.alembic_version')"):
        return False
    stored = value("SELECT version_num FROM turnlane.alembic_version") or ""
    if stored > REVISION:
        raise WrongRevision(
            f"The database has revision {stored}, from a newer Turnlane, and this one has {REVISION}. Upgrade it."
        )
    return stored == REVISION and bool(value(f"to_regnamespace('{SCHEMA}')"))


def check_revision(connection: psycopg.Connection[Any]) -> None:
    """Raise WrongRevision unless this release has migrated the database.

    Every new connection is checked, and a migration refuses to start while an older one is open.
    """
    # Wait for any migration that is under way. It has looked for connections already, and has not seen this one.
    connection.execute(f"SELECT pg_advisory_xact_lock_shared({MIGRATION_LOCK})")
    if not is_current(connection):
        raise WrongRevision("The database is not up to date. Run `turnlane migrate`.", retry_after=1)
