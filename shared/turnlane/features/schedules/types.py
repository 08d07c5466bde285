"""A schedule: an event that a session gets later, once or by a cron expression."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from turnlane.config.agents import MAX_EXPIRY_SECONDS
from turnlane.core.errors import Conflict
from turnlane.core.ids import MAX_NAME_LENGTH, new_id
from turnlane.core.jsonio import Json
from turnlane.core.sent import IsoTime, Sent
from turnlane.core.triggers import MAX_EVENT_CHARACTERS
from turnlane.core.validation import ClosedModel

MAX_SCHEDULES = 100
FOLLOW_UP_KEY = "follow_up"

_RANGE = re.compile(r"(\w+)-(\w+)(/\d+)?")
_NAMED = {
    **{name: str(number) for number, name in enumerate(["sun", "mon", "tue", "wed", "thu", "fri", "sat"])},
    **{
        name: str(number)
        for number, name in enumerate(
            ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
        )
    },
}


def next_time(cron: str, timezone: str, after: datetime) -> datetime:
    """The first time after `after` that the cron expression matches.

    A fixed time of day comes once a day, even on the day when clocks go back.
    """
    from croniter import croniter

    start = after.astimezone(ZoneInfo(timezone))
    # croniter reads a range of one value, such as 9-9, as every value.
    times = croniter(_RANGE.sub(_as_meant, cron), start)
    time: datetime = times.get_next(datetime)
    while time.fold and "*" not in "".join(cron.split()[:2]):
        time = times.get_next(datetime)
    return time.astimezone(UTC)


def _as_meant(found: re.Match[str]) -> str:
    first, last = (_NAMED.get(each.lower(), each).lstrip("0") for each in found.group(1, 2))
    return found[1] if first == last else found[0]


def _cron(text: str) -> str:
    try:
        # croniter draws a random value for R, and another each time that it is asked.
        if len(text.split()) == 5 and not re.search(r"(?i)\br\b", text):
            next_time(text, "UTC", datetime.now(UTC))
            return text
    except (ValueError, LookupError, TypeError, ArithmeticError):
        pass
    raise ValueError('should be a cron expression of five fields that some day matches, such as "0 9 * * 1"')


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise ValueError('should be a time zone such as "Europe/Paris"') from None
    return name


def _plausible(time: datetime) -> datetime:
    if not 1970 <= time.year <= 9000:
        raise ValueError("should be in the years 1970 to 9000")
    return time


def _key(key: str) -> str:
    if not key.isprintable() or key in (".", ".."):
        raise ValueError('should be printable, and not "." or ".."')
    return key


class NewSchedule(ClosedModel):
    event: str = Field(min_length=1, max_length=MAX_EVENT_CHARACTERS)
    in_seconds: float | None = Field(default=None, ge=0, le=MAX_EXPIRY_SECONDS)
    at: Annotated[AwareDatetime, Field(strict=False), AfterValidator(_plausible)] | None = None
    cron: Annotated[str, Field(max_length=256), AfterValidator(_cron)] | None = None
    timezone: Annotated[str, Field(max_length=64), AfterValidator(_timezone)] | None = None
    key: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_key)] | None = Field(
        default=None, description="A schedule replaces the session's earlier one with the same key."
    )
    unless_user_writes: bool = Field(
        default=False, description="Drop it if the user writes before it is due."
    )

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if [self.in_seconds, self.at, self.cron].count(None) != 2:
            raise ValueError("needs exactly one of in_seconds, at and cron")
        if self.timezone and not self.cron:
            raise ValueError("can have a timezone only with cron")
        return self

    def stored(self, now: datetime) -> Json:
        """The argument of `put_schedule`. A delay is not turned into a time, since it counts from the commit."""
        zone = self.cron and (self.timezone or "UTC")
        at = next_time(self.cron, zone, now) if self.cron and zone else self.at
        return self.model_dump(include={"event", "in_seconds", "cron", "unless_user_writes"}) | {
            "key": self.key or new_id("schedule"),
            "at": at and at.astimezone(UTC).isoformat(),
            "timezone": zone,
        }


def first_time(stored: Json, now: datetime) -> datetime:
    return (
        datetime.fromisoformat(stored["at"])
        if stored["at"]
        else now + timedelta(seconds=stored["in_seconds"])
    )


class Schedule(Sent):
    id: str = Field(description="The same as key.")
    object: Literal["schedule"] = "schedule"
    key: str
    session_id: str
    event: str
    at: IsoTime = Field(description="When it fires next.")
    cron: str | None = None
    timezone: str | None = None
    unless_user_writes: bool = False
    callback_url: str | None = None
    metadata: Json = Field(default_factory=dict)
    turn_id: str | None = Field(None, description="The turn that made it, if one did.")
    created_at: IsoTime


def too_many_schedules() -> Conflict:
    message = f"A session can have {MAX_SCHEDULES} schedules. Remove one, or give a key to replace one."
    return Conflict(message, code="too_many_schedules")
