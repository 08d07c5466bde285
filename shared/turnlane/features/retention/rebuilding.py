"""Rebuilds the GIN indexes, which hold the words of messages and the values of metadata.

A vacuum takes erased rows out of such an index, but never their keys. So it would grow with each new order number, and
keep every word that has been erased.
"""

from contextlib import closing
from typing import Any

from turnlane.db.pool import Database
from turnlane.queue.backend import Backend


class RebuildKeepsFailing(Exception):
    """Raised between the tries, or the status would show the task as healthy then."""


def rebuild_index(backend: Backend) -> bool:
    """Rebuild one index if any is due, and return whether one was. No read or write waits for it."""
    due = backend.db.call("take_index_to_rebuild")
    if failing := due.get("failing"):
        raise RebuildKeepsFailing(f"The index {failing} cannot be rebuilt. PostgreSQL's log has the reason.")
    if "name" not in due:
        return False
    # The pool's connections give up on a statement after some seconds.
    with (
        closing(Database(backend.settings, "worker", connections=1, patience=None)) as own,
        own.connect() as db,
    ):
        driver: Any = db.connection.driver_connection
        if not driver.has_pooler:
            db.exec_driver_sql("SET statement_timeout = 0; SET lock_timeout = 0")
        quote = db.dialect.identifier_preparer.quote
        for name in due["leftovers"]:
            db.exec_driver_sql(f"DROP INDEX CONCURRENTLY IF EXISTS turnlane.{quote(name)}")
        db.exec_driver_sql(f"REINDEX INDEX CONCURRENTLY turnlane.{quote(due['name'])}")
    return True
