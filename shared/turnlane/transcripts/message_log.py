"""Gathers a log with a record a message into conversations. They may be interleaved, so it works on disk."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby

from turnlane.core.jsonio import Json, dumps
from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES, Conversation
from turnlane.transcripts.message_shapes import MessageList, role_field
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord, quoted
from turnlane.transcripts.record_shapes import id_text

_TOOL_COLUMNS = ("toolcalls", "toolcallid")
_Row = tuple[int, float | None, Json]


class MessageLog:
    def __init__(self, db: sqlite3.Connection, options: ReadOptions, notes: Counter[str]) -> None:
        self._db, self._options, self._notes = db, options, notes
        db.execute("CREATE TABLE log (id TEXT, line INTEGER, rank REAL, message TEXT)")

    def add(self, line: int, record: Json, *, is_row: bool) -> None:
        id_key = self._id_field(record, is_row)
        if id_key and not id_text(record[id_key]):
            raise BadRecord(f"its {quoted(id_key)} is empty, so it belongs to no conversation")
        order_key = next(iter(self._options.fields("order", record)), None)
        rank = _rank(record[order_key]) if order_key else None
        if rank is None and self._options.order_field not in (None, "none"):
            raise BadRecord(f"its {quoted(self._options.order_field)} is not a number or an ISO 8601 time")
        message = {key: value for key, value in record.items() if key != id_key}
        if is_row:
            message = self._cells_to_keep(message, order_key)
        row = (id_text(record[id_key]) if id_key else "", line, rank, dumps(message))
        self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", row)

    def conversations(self, report: Callable[[int, str], None]) -> Iterator[tuple[int, Conversation]]:
        """Each with its first line, in order of first appearance."""
        rows = self._db.execute(
            "SELECT id, first, size, line, rank, message FROM log JOIN (SELECT id, min(line) AS first, "
            "min(rowid) AS place, sum(length(message)) AS size FROM log GROUP BY id) USING (id) "
            "ORDER BY place, log.rowid"
        )
        for (conversation_id, first, size), group in groupby(rows, key=lambda row: row[:3]):
            if size > MAX_CONVERSATION_BYTES:
                report(first, "its conversation is too large. If it is several, name --id-field")
                continue
            built = MessageList(self._options, self._notes)
            for line, _, message in self._in_order([(*row[3:5], json.loads(row[5])) for row in group]):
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

    def _in_order(self, rows: list[_Row]) -> list[_Row]:
        if any(rank is None for _, rank, _ in rows):
            return rows
        ranks = [rank or 0 for _, rank, _ in rows]
        if ranks == sorted(ranks):
            return rows
        if ranks == sorted(ranks, reverse=True):
            # Messages of the same second run backwards too, so a stable sort would not do.
            self._notes["conversations that ran newest first were turned around"] += 1
            return rows[::-1]
        if self._options.order_field:
            return sorted(rows, key=lambda row: row[1] or 0)
        # Clocks disagree and ids get reused, so sorting unasked could shuffle a sound conversation.
        self._notes["conversations whose times go back kept the file's order; --order-field sorts them"] += 1
        return rows


def _rank(value: object) -> float | None:
    """Only forms with one meaning: 01/02/2024 has two."""
    text = str(value).strip()
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) else None
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text)
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    return None
