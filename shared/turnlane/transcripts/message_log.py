"""Gathers a log with a record a message into conversations. They may be interleaved, so it works on disk."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from turnlane.core.jsonio import Json, dumps
from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES, Conversation
from turnlane.transcripts.message_shapes import MessageList, role_field
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord, quoted
from turnlane.transcripts.record_shapes import id_text
from turnlane.transcripts.row_order import in_order, ranks_of

_TOOL_COLUMNS = ("toolcalls", "toolcallid")
_Row = tuple[int, float | None, Json]


class _Trend(NamedTuple):
    """How the file runs under one reading of its dates. The lesser is the likelier reading."""

    unreadable: int
    # The sum of the gaps between neighbouring messages.
    gaps: float
    newest_first: bool
    column: str


class MessageLog:
    def __init__(self, db: sqlite3.Connection, options: ReadOptions, notes: Counter[str]) -> None:
        self._db, self._options, self._notes = db, options, notes
        self._has_order = False
        db.execute("CREATE TABLE log (id TEXT, line INTEGER, month_first REAL, day_first REAL, message TEXT)")

    def add(self, line: int, record: Json, *, is_row: bool) -> None:
        id_key = self._id_field(record, is_row)
        if id_key and not id_text(record[id_key]):
            raise BadRecord(f"its {quoted(id_key)} is empty, so it belongs to no conversation")
        order_key = next(iter(self._options.fields("order", record)), None)
        ranks = ranks_of(record[order_key]) if order_key else (None, None)
        self._has_order |= bool(order_key)
        if ranks == (None, None) and self._options.order_field not in (None, "none"):
            raise BadRecord(f"its {quoted(self._options.order_field)} is not a number or a time")
        message = {key: value for key, value in record.items() if key != id_key}
        if is_row:
            message = self._cells_to_keep(message, order_key)
        row = (id_text(record[id_key]) if id_key else "", line, *ranks, dumps(message))
        self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?, ?)", row)

    def conversations(self, report: Callable[[int, str], None]) -> Iterator[tuple[int, Conversation]]:
        """Each with its first line, in order of first appearance."""
        trend = min(map(self._trend, ("month_first", "day_first")))
        rows = self._db.execute(
            f"SELECT id, first, size, line, {trend.column}, message FROM log JOIN (SELECT id, min(line) AS first, "
            "min(rowid) AS place, sum(length(message)) AS size FROM log GROUP BY id) USING (id) "
            "ORDER BY place, log.rowid"
        )
        for (conversation_id, first, size), group in groupby(rows, key=lambda row: row[:3]):
            if size > MAX_CONVERSATION_BYTES:
                report(first, "its conversation is too large. If it is several, name --id-field")
                continue
            built = MessageList(self._options, self._notes)
            as_in_file = [(*row[3:5], json.loads(row[5])) for row in group]
            for line, _, message in self._in_order(as_in_file, trend.newest_first):
                try:
                    built.add(message)
                except BadRecord as error:
                    report(line, f"the message {error}")
            if built.messages:
                yield first, Conversation(id=conversation_id, messages=built.messages)

    def _id_field(self, record: Json, is_row: bool) -> str | None:
        for key in self._options.fields("id", record):
            # In a list of JSON messages, a bare "id" is the message's own.
            if is_row or self._options.id_field or fold(key) not in ("id", "uuid"):
                return key
        if self._options.id_field:
            raise BadRecord(f"it has no {quoted(self._options.id_field)} to use as its conversation's id")
        if is_row:
            self._notes["rows were read as one conversation, for want of an id column (--id-field)"] += 1
        return None

    def _cells_to_keep(self, row: Json, order_key: str | None) -> Json:
        read = (role_field(row, self._options), *self._options.fields("content", row)[:1])
        kept = {}
        for name, cell in row.items():
            if name in read:
                kept[name] = cell
            elif fold(name) in _TOOL_COLUMNS and cell.strip():
                kept[name] = cell.strip()
            elif name != order_key and cell.strip():
                self._notes[f"cells of the column {quoted(name)} were left out"] += 1
        return kept

    def _trend(self, column: str) -> _Trend:
        unreadable, gaps, newest_first = self._db.execute(
            f"SELECT count(*) - count({column}), total(abs(step)), total(step < 0) AND NOT total(step > 0) "
            f"FROM (SELECT {column}, {column} - lag({column}) OVER (PARTITION BY id ORDER BY rowid) AS step "
            "FROM log)"
        ).fetchone()
        return _Trend(unreadable, gaps, newest_first, column)

    def _in_order(self, rows: list[_Row], newest_first: bool) -> list[_Row]:
        ranks = [rank for _, rank, _ in rows if rank is not None]
        if len(ranks) == len(rows):
            may_sort = bool(self._options.order_field)
            return in_order(rows, ranks, self._notes, newest_first=newest_first, may_sort=may_sort)
        if self._has_order and len(rows) > 1:
            self._notes["conversations with a time that could not be read kept the file's order"] += 1
        return rows
