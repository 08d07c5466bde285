"""How much of a session a stream's client has. It travels as the event id, so any web process can resume."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from turnlane.core.errors import InvalidRequest
from turnlane.features.streams.text_cursor import TextCursor

_ID = re.compile(r"([0-9a-f]{1,15})" + r"\.([0-9]{1,9})" * 5 + r"\.(.+)")


class SessionEvent(NamedTuple):
    kind: Literal[
        "message",
        "status",
        "delta",
        "reset",
        "tool_call",
        "tool_result",
        "approval",
        "done",
        "replaced",
        "erased",
    ]
    id: str
    # JSON: a message row, a turn, {}, or turn_id with the fields of a text or tool event.
    data: str


@dataclass
class SessionCursor:
    # When the session was created, in microseconds. It tells an erased session from its successor.
    created: int = 0
    # The last message sent. Its turn is kept too, as a removed message's position can be used again.
    position: int = 0
    message_seq: int = 0
    # The last turns that had `done`, and a first `status`.
    done_seq: int = 0
    seen_seq: int = 0
    # The turn that `text` is about.
    text_seq: int = 0
    text: TextCursor = field(default_factory=TextCursor)

    @classmethod
    def parse(cls, event_id: str) -> Self:
        if not (match := _ID.fullmatch(event_id)):
            raise InvalidRequest(
                "Last-Event-ID is not the id of an event of a session's stream.", param="Last-Event-ID"
            )
        position, message_seq, done_seq, seen_seq, text_seq = map(int, match.groups()[1:6])
        return cls(
            int(match[1], 16), position, message_seq, done_seq, seen_seq, text_seq, TextCursor.parse(match[7])
        )

    def __str__(self) -> str:
        counts = (self.position, self.message_seq, self.done_seq, self.seen_seq, self.text_seq)
        return ".".join((f"{self.created:x}", *map(str, counts), str(self.text)))
