"""Gathers a log with a record a message into conversations. They may be interleaved, so it works on disk."""

import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import filterfalse, groupby, islice
from typing import NamedTuple

from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message
from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES, Conversation
from turnlane.transcripts.fields import id_text, lifted, listed, paths
from turnlane.transcripts.layouts.branches import live_branch
from turnlane.transcripts.layouts.row_order import in_order, take_ranks
from turnlane.transcripts.messages.doubts import KIND_FIELDS
from turnlane.transcripts.messages.message_list import MessageList
from turnlane.transcripts.messages.speakers import role_of, unwrapped
from turnlane.transcripts.names import ReadOptions, fold, is_bare_id
from turnlane.transcripts.problems import BadRecord, UnreadableFile, quoted

_Row = tuple[int, float | None, Json]
Report = Callable[[int, str], None]

# A field that may tell conversations apart, though its name is not sure enough to go by.
_MAY_BE_ID = re.compile(
    r"(user|author|sender|customer|client|contact|visitor|account|room|channel|case|ticket|session|conversation|conv|thread"
    r"|chat|dialog|dialogue|tree|interaction)(id|uuid|sid|key|no|number|ref)$|(phone|phonenumber|email|username)$"
)
_VALUES_SEEN = 50
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


class _Trend(NamedTuple):
    """How the file runs under one reading of its dates. The smaller value is the likelier reading."""

    unreadable: int
    # The sum of the gaps between neighbouring messages.
    gaps: float
    newest_first: bool
    column: str


def _several(sign: str) -> UnreadableFile:
    return UnreadableFile(
        f"it has no conversation id, and {sign}. Name the field that tells conversations apart with --id-field, "
        "or read it as one with --id-field none."
    )


def id_keys(message: Json, options: ReadOptions) -> list[str]:
    keys = options.fields("id", message)
    return [key for key in keys if id_text(message[key]) or not isinstance(message[key], dict | list)]


class MessageLog:
    def __init__(
        self,
        db: sqlite3.Connection,
        options: ReadOptions,
        notes: Counter[str],
        pause: Callable[[], None],
        *,
        is_row: bool,
    ) -> None:
        self._pause = pause
        self._db, self._options, self._notes, self._is_row = db, options, notes, is_row
        self._has_order = False
        self._id_keys: set[str] = set()
        db.execute("CREATE TABLE IF NOT EXISTS log (id, line, month_first, day_first, message, bare)")
        db.execute("DELETE FROM log")

    def add(self, line: int, record: Json) -> None:
        options = self._options
        message = unwrapped(lifted(record, options, "id"), options)
        if id_key := next(iter(id_keys(message, options)), None):
            self._id_keys.add(id_key)
        elif given := options.given("id"):
            raise BadRecord(f"it has no {quoted(given)} to use as its id (its fields: {listed(record)})")
        name = id_text(message[id_key]) if id_key else ""
        if _ROUNDED.fullmatch(name) and not is_bare_id(id_key or ""):
            raise BadRecord(
                f"a spreadsheet has rounded its id to {name[:40]}, which may join conversations. "
                "Export it again with that column as text"
            )
        try:
            ranks = take_ranks(message, options)
        except BadRecord as error:
            raise BadRecord(f"it {error}") from None
        self._has_order |= ranks is not None
        row = (name, line, *(ranks or (None, None)), dumps(message))
        self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?)", (*row, is_bare_id(id_key or "")))

    def conversations(self, report: Report) -> Iterator[tuple[int, Conversation]]:
        """Yield each conversation with its first line, in order of first appearance."""
        self._settle_ids(report)
        trend = min(map(self._trend, ("month_first", "day_first")))
        rows = self._db.execute(
            f"SELECT id, min(line) OVER same, sum(length(message)) OVER same, line, {trend.column}, message "
            "FROM log WINDOW same AS (PARTITION BY id) ORDER BY min(rowid) OVER same, rowid"
        )
        for (conversation_id, first, size), group in groupby(rows, key=lambda row: row[:3]):
            try:
                if size > MAX_CONVERSATION_BYTES:
                    raise BadRecord("its conversation is too large. If it is several, name --id-field")
                as_in_file = [(*row[3:5], json.loads(row[5])) for row in group]
                if messages := self._messages(self._in_order(as_in_file, trend.newest_first), report):
                    yield first, Conversation(id=conversation_id, messages=messages)
            except BadRecord as error:
                report(first, str(error))

    def _messages(self, rows: list[_Row], report: Report) -> list[Message]:
        items = [{key: value for key, value in row[2].items() if key not in self._id_keys} for row in rows]
        built = MessageList(items, self._options, self._notes, is_row=self._is_row)
        for place in live_branch(items, "", self._options, self._notes) or range(len(items)):
            self._pause()
            try:
                built.add(items[place])
            except BadRecord as error:
                report(rows[place][0], f"the message {error}")
        return built.finished()

    def _settle_ids(self, report: Report) -> None:
        """Decide which conversation each message belongs to.

        Only the whole file can say whether an `id` is a conversation's or each message's own.
        """
        if self._options.id_field == "none":
            return
        rows, named, distinct = self._db.execute(
            "SELECT count(*), count(nullif(id, '')), count(DISTINCT nullif(id, '')) FROM log"
        ).fetchone()
        if not self._options.id_field and all(map(is_bare_id, self._id_keys)):
            if self._is_row:
                shared = distinct < named or rows == len(self._id_keys) == 1
            else:
                # In JSON, the pieces of one reply may share their message's id.
                shared = named == rows >= 2 * distinct
            if not shared:
                self._refuse_several()
                self._id_keys.clear()
                self._db.execute("UPDATE log SET id = ''")
                if self._is_row and rows:
                    self._notes[
                        "rows were read as one conversation, for want of an id column (--id-field)"
                    ] += rows
                return
        elif not self._options.id_field and any(map(is_bare_id, self._id_keys)):
            self._id_keys = set(filterfalse(is_bare_id, self._id_keys))
            self._db.execute("UPDATE log SET id = '' WHERE bare")
            self._settle_ids(report)
            return
        if not rows or (distinct <= 1 and not self._is_row):
            if not distinct:
                self._refuse_several()
            self._db.execute("UPDATE log SET id = (SELECT max(id) FROM log)")
            return
        for (line,) in self._db.execute("SELECT line FROM log WHERE id = ''"):
            report(line, f"its {quoted(min(self._id_keys))} is empty, so it belongs to no conversation")
        self._db.execute("DELETE FROM log WHERE id = ''")

    def _refuse_several(self) -> None:
        """Refuse a log with no ids if its messages give a sign that they are of several conversations."""
        first: dict[str, str] = {}
        # For each field of another name, and each of its first few values: the roles that have that value.
        roles: defaultdict[str, dict[str, set[str | None]]] = defaultdict(dict)
        for (text,) in self._db.execute("SELECT message FROM log"):
            self._pause()
            role = role_of(message := json.loads(text), self._options)
            for path, value in islice(paths(message), 200):
                if "*" in path or not (name := id_text(value)):
                    continue
                if _MAY_BE_ID.search(fold(path)):
                    if role == "user" and first.setdefault(path, name) != name:
                        raise _several(f"its messages differ in {quoted(path)}")
                elif path in message and self._may_group(path, name) and len(roles) < 200:
                    has_room = name in roles[path] or len(roles[path]) < _VALUES_SEEN
                    if has_room:
                        roles[path].setdefault(name, set()).add(role)
        for path, by_value in roles.items():
            exchanges = sum(own >= {"user", "assistant"} for own in by_value.values())
            if exchanges > 1 and 2 * exchanges > len(by_value):
                raise _several(f"its messages differ in {quoted(path)}")
        counted = "SELECT month_first AS n, lag(month_first) OVER (ORDER BY rowid) AS before FROM log"
        steps = f"SELECT total(n > before) AND total(n < before AND n IN (0, 1)) FROM ({counted})"
        if self._db.execute(steps).fetchone()[0] and not self._options.order_field:
            raise _several("its messages' numbers start again")

    def _may_group(self, field: str, value: str) -> bool:
        """Whether a field might tell conversations apart. A text, a flag, a kind or a time does not."""
        is_known = any(self._options.fields(kind, [field]) for kind in ("content", "role", "order"))
        return not (
            is_known or fold(field) in KIND_FIELDS or value.lower() in ("true", "false") or len(value) > 100
        )

    def _trend(self, column: str) -> _Trend:
        unreadable, gaps, newest_first = self._db.execute(
            f"SELECT count(*) - count({column}), total(abs(step)), total(step < 0) AND NOT total(step > 0) "
            f"FROM (SELECT {column}, {column} - lag({column}) OVER (PARTITION BY id ORDER BY rowid) AS step "
            "FROM log)"
        ).fetchone()
        return _Trend(unreadable, gaps, newest_first, column)

    def _role(self, row: _Row) -> str | None:
        return role_of(row[2], self._options)

    def _in_order(self, rows: list[_Row], newest_first: bool) -> list[_Row]:
        ranks = [rank for _, rank, _ in rows if rank is not None]
        if len(ranks) == len(rows):
            may_sort = bool(self._options.given("order"))
            return in_order(
                rows, ranks, self._notes, self._role, newest_first=newest_first, may_sort=may_sort
            )
        if self._has_order and len(rows) > 1:
            self._notes["conversations with a time that could not be read kept the file's order"] += 1
        return rows
