"""How much of a turn a stream's client has. It travels as the event id, so any web process can resume."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message
from turnlane.features.streams.types import tool_events

_ID = re.compile(
    r"([0-9]{1,9})-([0-9]{1,9})-([0-9]{1,12})-([0-9a-f]{1,8})-([a-z]{0,12})(?:-([0-9]{1,9})-([0-9a-f]{1,4000}))?"
    r"(?:_([0-9]{1,9}))?"
)


class TurnEvent(NamedTuple):
    kind: Literal["status", "delta", "reset", "tool_call", "tool_result", "approval", "done"]
    id: str
    # The turn as JSON for status and done, the new text for delta, nothing for reset, and JSON for the rest.
    data: str = ""


@dataclass
class TextCursor:
    attempt: int = 0
    part: int = 0
    offset: int = 0
    # A checksum of the text so far. It shows whether the stored reply begins with what the client was sent.
    checksum: int = 0
    status: str = ""
    # How many tool calls have been sent, and a bit for each whose result has not: the lowest is the last call's.
    calls: int = 0
    waiting: int = 0
    # How many of the turn's approvals have been sent.
    approvals: int = 0

    @classmethod
    def parse(cls, event_id: str | None) -> Self:
        if not event_id:
            return cls()
        if not (match := _ID.fullmatch(event_id)):
            raise InvalidRequest(
                "Last-Event-ID is not the id of an event of this stream.", param="Last-Event-ID"
            )
        tools = int(match[6] or 0), int(match[7] or "0", 16), int(match[8] or 0)
        return cls(int(match[1]), int(match[2]), int(match[3]), int(match[4], 16), match[5], *tools)

    def __str__(self) -> str:
        tools = f"-{self.calls}-{self.waiting:x}" if self.calls else ""
        tools += f"_{self.approvals}" if self.approvals else ""
        return f"{self.attempt}-{self.part}-{self.offset}-{self.checksum:x}-{self.status}{tools}"

    def show_tools(self, messages: Sequence[Message]) -> Iterator[TurnEvent]:
        """Yield the calls and results in a turn's saved messages that the client lacks.

        Calls are only ever added at their end, so none is taken back.
        """
        first = 0
        for group in tool_events(messages):
            for number, (call, _) in enumerate(group, first):
                if number >= self.calls:
                    self.calls, self.waiting = number + 1, self.waiting << 1 | 1
                    yield TurnEvent("tool_call", str(self), call.model_dump_json())
            for number, (_, result) in enumerate(group, first):
                # A shift to the right, since a client can send any count of calls.
                if result and self.waiting >> (place := self.calls - 1 - number) & 1:
                    self.waiting ^= 1 << place
                    yield TurnEvent("tool_result", str(self), result.model_dump_json())
            first += len(group)

    def show_status(self, status: str, attempt: int, turn: str) -> Iterator[TurnEvent]:
        yield from self._move_to(attempt, 0)
        if attempt == self.attempt and status != self.status:
            self.status = status
            yield TurnEvent("status", str(self), turn)

    def has_gap_before(self, attempt: int, part: int, offset: int) -> bool:
        here, there = (self.attempt, self.part), (attempt, part)
        return there >= here and offset > (self.offset if there == here else 0)

    def show_text(self, attempt: int, part: int, offset: int, text: str) -> Iterator[TurnEvent]:
        """Yield the part of this text that the client lacks.

        Text of an older attempt, text already sent and text beyond a gap all give nothing.
        """
        yield from self._move_to(attempt, part)
        if (attempt, part) == (self.attempt, self.part) and offset <= self.offset:
            yield from self._append(text[self.offset - offset :])

    def show_end(
        self, attempt: int, text: str, turn: str, approvals: Sequence[Json] = ()
    ) -> Iterator[TurnEvent]:
        """Yield a turn's last events. Whatever was missed or mixed up before, the client ends with exactly `text`."""
        yield from self._move_to(attempt, 0)
        if len(text) < self.offset or zlib.crc32(text[: self.offset].encode()) != self.checksum:
            yield self._reset()
        yield from self._append(text[self.offset :])
        for approval in approvals[self.approvals :]:
            self.approvals += 1
            yield TurnEvent("approval", str(self), dumps(approval))
        self.status = "done"
        yield TurnEvent("done", str(self), turn)

    def _move_to(self, attempt: int, part: int) -> Iterator[TurnEvent]:
        if (attempt, part) <= (self.attempt, self.part):
            return
        retried = 0 < self.attempt < attempt
        if attempt > self.attempt:
            self.status = ""
        self.attempt, self.part = attempt, part
        if retried or self.offset:
            yield self._reset()

    def _reset(self) -> TurnEvent:
        self.offset = self.checksum = 0
        return TurnEvent("reset", str(self))

    def _append(self, text: str) -> Iterator[TurnEvent]:
        if text:
            self.offset += len(text)
            self.checksum = zlib.crc32(text.encode(), self.checksum)
            yield TurnEvent("delta", str(self), text)
