"""Times as the API writes them."""

from datetime import UTC, datetime


def iso(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z") if time else None
