"""Room on disk for what may not fit in memory."""

import sqlite3


def scratch_database() -> sqlite3.Connection:
    """A private database that spills to a temporary file, and is gone once closed."""
    return sqlite3.connect("")
