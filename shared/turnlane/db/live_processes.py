"""Finding the processes of another release that still use the database, by their connections and heartbeats."""

import os
import time
from collections.abc import Sequence
from typing import Any

import psycopg
import sqlalchemy as sa

from turnlane.config.settings import Settings
from turnlane.core.errors import Conflict
from turnlane.db.revision import OWN_NAME

# The connections of a process that has just exited take a moment to close.
_CLOSING_SECONDS = 2
# Every web process and worker sends a statement at least this often.
_QUIET_SECONDS = 6

# The rebuild of an index outlives the worker that began it, perhaps by hours, so it is no sign of life.
_REBUILDS = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND starts_with(application_name, 'turnlane ')
        AND state = 'active' AND query ~ '^(REINDEX|DROP) INDEX CONCURRENTLY'
"""
# Up to revision 0015 a connection's name was "turnlane", or else the one in the database's URL or PGAPPNAME.
_CONNECTIONS = sa.text(f"""
    SELECT application_name AS name, coalesce(host(client_addr), 'the database''s own host') AS address,
        string_agg(pid::text, ', ') AS backends
    FROM pg_stat_activity
    WHERE datname = current_database() AND NOT starts_with(application_name, :own)
        AND (application_name ~ '^turnlane($| [0-9]{{4}}[.])' OR application_name = :given)
        AND (state_change < CAST(:since AS timestamptz)) IS NOT TRUE AND pid NOT IN ({_REBUILDS})
    GROUP BY 1, 2 ORDER BY 1, 2
""")
_WORKERS = sa.text(
    "SELECT host, pid, alive_until FROM turnlane.workers WHERE alive_until > clock_timestamp() ORDER BY 1, 2"
)


def refuse_live_processes(db: sa.Connection, settings: Settings) -> None:
    """Raise Conflict if any process of another release is alive, and name each one."""
    heartbeats, deadline = set(db.execute(_WORKERS)), time.monotonic() + _QUIET_SECONDS
    found = _connections(db, settings)
    # An old worker whose URL gives an application_name of its own shows only by its heartbeat.
    if not found and not _has_new_heartbeat(db, heartbeats, deadline):
        return
    names = [f'"{row.name}" from {row.address} (PostgreSQL backends {row.backends})' for row in found]
    names += [f"the worker on {host} with pid {pid}" for host, pid, _ in db.execute(_WORKERS)]
    raise Conflict(
        "Another release of Turnlane is still using this database, so nothing was changed:\n"
        + "".join(f"  {name}\n" for name in names)
        + "Stop all its web processes and workers, and migrate again. If they have stopped, and a pooler or a "
        "lost host has left a connection open, end it with pg_terminate_backend(BACKEND).",
        code="release_running",
    )


def end_rebuilds(db: sa.Connection) -> None:
    """End the rebuilds that stopped workers have left, which lock their tables. A later worker begins them again."""
    db.execute(sa.text(f"SELECT pg_terminate_backend(pid) FROM ({_REBUILDS}) rebuilds"))


def _connections(db: sa.Connection, settings: Settings) -> Sequence[sa.Row[Any]]:
    """Find the connections of other releases. Those that are just closing are given a moment to go."""
    url = psycopg.conninfo.conninfo_to_dict(settings.require_database_url())
    given = url.get("application_name") or os.environ.get("PGAPPNAME") or None
    # PgBouncer keeps a connection, and its name, after its client has gone. So there only new activity counts.
    driver: Any = db.connection.driver_connection
    since = db.scalar(sa.select(sa.func.clock_timestamp())) if driver.has_pooler else None
    deadline = time.monotonic() + (_QUIET_SECONDS if since else _CLOSING_SECONDS)
    while True:
        db.execute(sa.select(sa.func.pg_stat_clear_snapshot()))
        found = db.execute(_CONNECTIONS, {"own": OWN_NAME, "given": given, "since": since}).all()
        if time.monotonic() > deadline or bool(found) == bool(since):
            return found
        time.sleep(0.05)


def _has_new_heartbeat(db: sa.Connection, known: set[sa.Row[Any]], deadline: float) -> bool:
    """Wait until the deadline for a heartbeat that is not among the known ones.

    A killed worker's last heartbeat stays for a whole lease, so only a new one shows life.
    """
    while heartbeats := set(db.execute(_WORKERS)):
        if heartbeats - known or time.monotonic() > deadline:
            break
        time.sleep(0.05)
    return bool(heartbeats - known)
