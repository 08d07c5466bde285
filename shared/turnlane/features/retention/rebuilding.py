"""Rebuilds the GIN indexes, which hold the words of messages and the values of metadata.

A vacuum takes erased rows out of such an index, but never their keys. So it would grow with each new order number, and
keep every word that has been erased.
"""

from contextlib import closing

from turnlane.db.pool import Database
from turnlane.queue.backend import Backend


def rebuild_index(backend: Backend) -> bool:
    """Rebuild one index if any is due, and return whether one was. No read or write waits for it."""
    if not (due := backend.db.call("take_index_to_rebuild")):
        return False
    # The pool's connections give up on a statement after some seconds.
    with closing(Database(backend.settings, "worker", connections=1, patience=None)) as own:
        with own.connect() as db:
            quote = db.dialect.identifier_preparer.quote
            for name in due["leftovers"]:
                db.exec_driver_sql(f"DROP INDEX CONCURRENTLY IF EXISTS turnlane.{quote(name)}")
            db.exec_driver_sql(f"REINDEX INDEX CONCURRENTLY turnlane.{quote(due['name'])}")
        own.call("note_index_rebuilt", name=due["name"])
    return True
