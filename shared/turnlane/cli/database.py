"""The database, for commands that work on it directly."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from turnlane.config.settings import Settings
from turnlane.core.errors import Unavailable
from turnlane.db.migrate import check_migrated
from turnlane.db.pool import Database


@contextmanager
def open_database(settings: Settings, *, migrated: bool = True) -> Iterator[Database]:
    with closing(Database(settings, connections=2, patience=None)) as db:
        try:
            if migrated:
                check_migrated(db)
            yield db
        except Unavailable as error:
            # An operator needs the driver's reason, which an API's client must not see.
            reason = str(getattr(error.__cause__, "orig", error.__cause__)).strip().splitlines()[0]
            raise Unavailable(f"Cannot use the database at TURNLANE_DATABASE_URL: {reason}") from None
