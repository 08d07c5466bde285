"""Tells an outage of PostgreSQL from an error in a statement."""

import psycopg
import sqlalchemy as sa

from turnlane.core.errors import Unavailable


def database_unavailable(error: BaseException | None = None) -> Unavailable:
    problem = "is not answering"
    if isinstance(cause := _cause(error), psycopg.errors.DiskFull):
        problem = "has a full disk"
    elif isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
        problem = "is read-only"
    return Unavailable(
        f"PostgreSQL {problem}. Try again shortly.", code="database_unavailable", retry_after=1
    )


def reason_of(error: BaseException) -> str:
    """Name the error's class, for a log. Its message is left out, since it may quote a user's data."""
    return type(_cause(error) or error).__name__


def may_be_refusal(error: BaseException) -> bool:
    """Whether the statement itself may be the trouble: it took too long, or too much memory, or the connection."""
    refusals = (psycopg.errors.QueryCanceled, psycopg.errors.OutOfMemory)
    return isinstance(cause := _cause(error), refusals) or type(cause) is psycopg.OperationalError


def lost_race(error: BaseException) -> bool:
    """Whether a transaction was rolled back because of another that committed first."""
    return isinstance(_cause(error), psycopg.IntegrityError | psycopg.errors.SerializationFailure)


def is_on_standby(error: BaseException) -> bool:
    return isinstance(_cause(error), psycopg.errors.ReadOnlySqlTransaction)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(_cause(error), psycopg.errors.DiskFull)


def _cause(error: BaseException | None) -> psycopg.Error | None:
    while error is not None and not isinstance(error, psycopg.Error):
        error = error.__cause__
    return error


def was_rolled_back(error: BaseException | None) -> bool:
    """Whether PostgreSQL itself refused the statement, on a connection that is still good."""
    cause = _cause(error)
    return cause is not None and cause.diag.severity_nonlocalized == "ERROR"


def is_transient(error: BaseException) -> bool:
    """Whether the error comes from an outage or from contention, so that the same statement may work later."""
    if isinstance(error, psycopg.errors.ProgramLimitExceeded):
        return False
    return isinstance(
        error,
        sa.exc.TimeoutError
        | psycopg.OperationalError
        | psycopg.InterfaceError
        | psycopg.errors.ReadOnlySqlTransaction
        # Behind PgBouncer, another release's migration may have dropped this process's functions.
        | psycopg.errors.InvalidSchemaName
        | psycopg.errors.IdleInTransactionSessionTimeout,
    )
