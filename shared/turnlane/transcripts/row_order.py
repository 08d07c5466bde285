"""The order of a log's rows, from a column of numbers or times."""

import math
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

Row = TypeVar("Row")

_SPREADSHEET_TIME = re.compile(
    r"(\d{1,4})[/.-](\d\d?)[/.-](\d{1,4}),?(?:\s+(\d\d?):(\d\d)(?::(\d\d))?\s*([ap]m)?)?", re.IGNORECASE
)


def ranks_of(value: object) -> tuple[float | None, float | None]:
    """Read with the month first, and with the day first. Only the whole file can say what 1/2/2026 means."""
    text = str(value).strip()
    with suppress(ValueError):
        return (number, number) if math.isfinite(number := float(text)) else (None, None)
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text)
        seconds = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        return seconds, seconds
    if not (match := _SPREADSHEET_TIME.fullmatch(text)):
        return None, None
    first, second, third, hour, minute, sec = (int(part or 0) for part in match.groups()[:6])
    if match[7]:
        hour = hour % 12 + 12 * (match[7].lower() == "pm")
    clock = hour * 3600 + minute * 60 + sec
    if len(match[1]) == 4:
        return (_seconds(first, second, third, clock),) * 2
    year = third if len(match[3]) == 4 else 2000 + third
    return _seconds(year, first, second, clock), _seconds(year, second, first, clock)


def in_order(
    rows: list[Row], ranks: list[float], notes: Counter[str], *, newest_first: bool, may_sort: bool
) -> list[Row]:
    """One conversation's rows. `newest_first` is how the rest of the file runs, and settles a tie."""
    rising, falling = ranks == sorted(ranks), ranks == sorted(ranks, reverse=True)
    if falling and len(rows) > 1 and (newest_first or not rising):
        # Messages of the same second run backwards too, so a stable sort would not do.
        notes["conversations that ran newest first were turned around"] += 1
        return rows[::-1]
    if rising:
        return rows
    if may_sort:
        return [rows[index] for index in sorted(range(len(rows)), key=ranks.__getitem__)]
    # Clocks disagree and ids get reused, so sorting unasked could shuffle a sound conversation.
    notes["conversations whose times go back kept the file's order; --order-field sorts them"] += 1
    return rows


def _seconds(year: int, month: int, day: int, clock: int) -> float | None:
    with suppress(ValueError):
        return datetime(year, month, day, tzinfo=UTC).timestamp() + clock
    return None
