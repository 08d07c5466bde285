"""The exports in which a conversation is spread over many records, and perhaps over many files."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from turnlane.transcripts.exports import discord, slack
from turnlane.transcripts.exports.posts import Gathered, Posts
from turnlane.transcripts.exports.spans import Spans, spans_in
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import OWN_FIELDS


class Gathering:
    def __init__(
        self, db: sqlite3.Connection, options: ReadOptions, notes: Counter[str], pause: Callable[[], None]
    ) -> None:
        self._options, self._notes = options, notes
        self._workspace = slack.Workspace(options, notes)
        self._posts, self._spans = Posts(db, options, notes, pause), Spans(db, options, notes, pause)

    def take(self, record: Any, source: int, path: str, line: int) -> bool:
        """Keep the record's posts or spans for later, or return False if it is of none of these formats."""
        if (posts := self._workspace.posts(record, path)) is None:
            posts = discord.posts(record, self._options, self._notes)
        spans = spans_in(record) if posts is None else None
        for post in posts or ():
            self._posts.add(source, line, post)
        for span in spans or ():
            self._spans.add(source, line, span)
        if (posts or spans) and self._options.names_message_fields:
            self._notes[OWN_FIELDS] += 1
        return posts is not None or spans is not None

    def conversations(self) -> Iterator[Gathered]:
        yield from self._posts.conversations()
        yield from self._spans.conversations()
