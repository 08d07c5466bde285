"""Gathers the lines of each session that an import brings, on disk if they are many."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.features.transfers.lines import Row, is_as_written
from turnlane.transcripts.conversation import Conversation


class Received:
    def __init__(self, first: Conversation, file: IO[str]) -> None:
        # Without its messages and rows.
        self.conversation = replace(first, messages=[], stored={})
        self.about: Json = {name: value for name, value in first.stored.items() if name != "rows"}
        self.is_as_written = True
        self.has_every_line = False
        self.has_rows = False
        # The file has two lines for each one received: its messages, and then its rows.
        self._file, self._count = file, 0

    def is_continued_by(self, line: Conversation) -> bool:
        same = (line.scope, line.id) == (self.conversation.scope, self.conversation.id)
        return same and line.stored.get("part", 0) == self._count

    def add(self, line: Conversation) -> None:
        self.is_as_written &= is_as_written(line)
        self.has_every_line = not line.stored.get("more") and not self.about.get("part")
        self._count += 1
        rows = line.stored.get("rows", [])
        self.has_rows |= bool(rows)
        print(jsonio.dumps(line.messages), jsonio.dumps(rows), sep="\n", file=self._file)

    def messages(self) -> Iterator[Message]:
        self._file.seek(0)
        return (message for text in islice(self._file, 0, None, 2) for message in json.loads(text))

    def rows(self) -> Iterator[list[Row]]:
        """Yield the rows, those of one line at a time."""
        self._file.seek(0)
        return map(json.loads, islice(self._file, 1, None, 2))


def gathered(lines: Iterable[Conversation]) -> Iterator[Received]:
    """Group the lines by session. Each `Received` can be read only until the next is asked for."""
    lines = iter(lines)
    line = next(lines, None)
    while line:
        with tempfile.SpooledTemporaryFile(2**20, "w+", encoding="utf-8") as file:
            received = Received(line, file)
            received.add(line)
            while (
                (line := next(lines, None)) and not received.has_every_line and received.is_continued_by(line)
            ):
                received.add(line)
            yield received
