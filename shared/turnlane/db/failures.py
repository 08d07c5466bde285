"""The line between "PostgreSQL is away" and "this statement is wrong"."""

import psycopg
import sqlalchemy as sa

from turnlane.core.errors import Unavailable


def database_unavailable() -> Unavailable:
    return Unavailable(
        "PostgreSQL is not answering. Try again shortly.", code="database_unavailable", retry_after=1
    )


def was_rolled_back(error: BaseException | None) -> bool:
    """Whether PostgreSQL itself refused the statement, on a connection that is still good."""
    while error is not None and not isinstance(error, psycopg.Error):
        error = error.__cause__
    return error is not None and error.diag.severity_nonlocalized == "ERROR"


def is_transient(error: BaseException) -> bool:
    if isinstance(error, psycopg.errors.ProgramLimitExceeded):
        return False
    return isinstance(
        error,
        sa.exc.TimeoutError
        | psycopg.OperationalError
        | psycopg.InterfaceError
        | psycopg.errors.ReadOnlySqlTransaction
        # This process's functions are missing until `turnlane migrate` has run, as /readyz says.
        | psycopg.errors.InvalidSchemaName
        | psycopg.errors.IdleInTransactionSessionTimeout,
    )
