"""The order of messages, from a field of numbers or times."""

import math
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby, pairwise
from typing import Any, TypeVar

from dateutil import parser

from turnlane.core.jsonio import Json
from turnlane.transcripts.fields import key_of, listed
from turnlane.transcripts.messages.speakers import role_of
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord, quoted

Row = TypeVar("Row")
# Read with the month first, and with the day first. Only the other times can say what 1/2/2026 means.
Ranks = tuple[float | None, float | None]

_NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d{1,4})([/.-])(\d\d?)\2\d")
# dateutil reads GMT+2 as POSIX does, as two hours behind.
_ZONE_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-]\d)")
# Hours ahead of UTC, for zones whose name changes in summer. A zone that does not change cannot upset an order.
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "AEST": 10, "AEDT": 11}
_NO_DATE = datetime(4, 1, 1)
# As seconds this is 1973. A smaller number may be a duration or a score.
_EARLIEST_TIME = 1e8


def take_ranks(item: Json, options: ReadOptions) -> Ranks | None:
    """Takes the field that orders the message out of it. None if it has no such field."""
    key, given = next(iter(options.fields("order", item)), None), options.given("order")
    if key is None:
        if given:
            raise BadRecord(f"has no {quoted(given)} for --order-field (its fields: {listed(item)})")
        return None
    # MongoDB exports a time as {"$date": ...}.
    text = str(value.get("$date") if isinstance(value := item[key], dict) else value).strip()
    if fold(key) == "time" and (date := key_of(item, "date")) and not _NUMERIC_DATE.search(text):
        text = f"{str(item.pop(date)).removesuffix(' 00:00:00')} {text}"
    if (ranks := _ranks(text, needs_date=not given)) != (None, None):
        del item[key]
    elif given:
        raise BadRecord(f"has a {quoted(given)} that is not a number or a time")
    return ranks


def _ranks(text: str, *, needs_date: bool) -> Ranks:
    with suppress(ValueError):
        return (number, number) if math.isfinite(number := float(text)) else (None, None)
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text)
        return ((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp(),) * 2
    date = _NUMERIC_DATE.search(text := text[:100])
    if not date or len(date[1]) == 4:
        return (_seconds(text, needs_date, day_first=False),) * 2
    # dateutil would swap a day and a month that do not fit, and so hide which order the file uses.
    return (
        _seconds(text, needs_date, day_first=False) if int(date[1]) <= 12 else None,
        _seconds(text, needs_date, day_first=True) if int(date[3]) <= 12 else None,
    )


def _seconds(text: str, needs_date: bool, *, day_first: bool) -> float | None:
    with suppress(ValueError, ArithmeticError):
        time = parser.parse(
            _ZONE_BEFORE_OFFSET.sub("", text), default=_NO_DATE, dayfirst=day_first, tzinfos=_zone
        )
        # With no date, a conversation that passes midnight would seem to run backwards.
        if not (needs_date and time.year == _NO_DATE.year):
            return time.timestamp()
    return None


def _zone(name: str | None, offset: int | None) -> int:
    return offset or _ZONES.get(name or "", 0) * 3600


def ordered(items: list[Any], options: ReadOptions, notes: Counter[str]) -> list[Any]:
    """Put the messages of one record in order.

    Without --order-field they are only ever reversed, and only by real times.
    """
    if options.keeps_chat_messages or not all(isinstance(item, dict) for item in items):
        return items
    found = []
    for number, item in enumerate(items, 1):
        try:
            found.append(take_ranks(item, options) or (None, None))
        except BadRecord as error:
            raise BadRecord(f"message {number} {error}") from None
    readings = [reading for reading in zip(*found, strict=True) if None not in reading]
    may_sort = bool(options.given("order"))
    if not readings:
        if may_sort and items:
            raise BadRecord("its dates have the day first in some messages and the month first in others")
        return items
    ranks = list(min(readings, key=lambda reading: sum(abs(b - a) for a, b in pairwise(reading))))
    if not may_sort and min(ranks) < _EARLIEST_TIME:
        return items
    return in_order(items, ranks, notes, lambda item: role_of(item, options), may_sort=may_sort)


def in_order(
    rows: list[Row],
    ranks: list[float],
    notes: Counter[str],
    role: Callable[[Row], str | None],
    *,
    may_sort: bool,
    newest_first: bool = False,
) -> list[Row]:
    """Put one conversation's rows in order. `newest_first` is how the rest of the file runs, and settles a tie."""
    rising, falling = ranks == sorted(ranks), ranks == sorted(ranks, reverse=True)
    if falling and len(rows) > 1 and (newest_first or not rising):
        notes["conversations that ran newest first were turned around"] += 1
        ties = [[row for _, row in tie] for _, tie in groupby(zip(ranks, rows, strict=True), lambda t: t[0])]
        # Messages of one time mostly run backwards too. But a question and its answer may be stored with
        # one time, and listed forwards: then every time starts with the user and ends with the reply.
        if all((role(tie[0]), role(tie[-1])) == ("user", "assistant") for tie in ties):
            return [row for tie in reversed(ties) for row in tie]
        return rows[::-1]
    if rising:
        if falling and rows and (role(rows[0]), role(rows[-1])) == ("assistant", "user"):
            notes[
                "conversations with one time for every message start with a reply, and may be backwards"
            ] += 1
        return rows
    if may_sort:
        return [rows[index] for index in sorted(range(len(rows)), key=ranks.__getitem__)]
    # Clocks disagree and ids get reused, so sorting by default could shuffle a correct conversation.
    notes["conversations whose times go back kept the file's order; --order-field sorts them"] += 1
    return rows
