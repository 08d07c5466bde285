"""The database, for commands that work on it directly."""

import os
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

import psutil

from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError, Unavailable
from turnlane.db.auditing import Entry, auditing
from turnlane.db.pool import Database
from turnlane.db.revision import WrongRevision


@contextmanager
def open_database(settings: Settings) -> Iterator[Database]:
    with explaining_failures(), closing(Database(settings, connections=2, patience=None)) as db:
        db.check_usable()
        yield db


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Give an operator the driver's reason, which an API's client must not see."""
    try:
        yield
    except WrongRevision as error:
        raise ConfigError(error.message) from None
    except Unavailable as error:
        reason = str(getattr(error.__cause__, "orig", error.__cause__)).strip().splitlines()[0]
        raise Unavailable(f"Cannot use the database at TURNLANE_DATABASE_URL: {reason}") from None


def audited(action: str, tenant: str, **target: object) -> AbstractContextManager[None]:
    """Have the first change within the block also write an entry of the audit trail, in this account's name."""
    account = os.environ.get("SUDO_USER") or psutil.Process().username()
    name = f"{account}@{socket.gethostname()}"
    return auditing(Entry(action=action, tenant=tenant, key_id="command_line", key_name=name, target=target))
