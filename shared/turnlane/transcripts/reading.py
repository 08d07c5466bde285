"""Reads a conversation file of any known kind, and checks all of it before any of it is used."""

import codecs
import hashlib
import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Self, TextIO, TypeVar

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import MAX_NAME_LENGTH
from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES, Conversation
from turnlane.transcripts.csv_records import csv_records
from turnlane.transcripts.json_records import json_records, looks_like_json
from turnlane.transcripts.message_log import MessageLog
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord, Problem, UnreadableFile
from turnlane.transcripts.record_shapes import is_conversation, is_message, name_of, to_conversation
from turnlane.transcripts.scratch import scratch_database

T = TypeVar("T")

MAX_PROBLEMS_KEPT = 1000
_PROBLEMS_IN_ERROR = 20


class ConversationFile:
    """The conversations of a seekable binary stream, kept on disk and iterable any number of times."""

    def __init__(
        self,
        stream: IO[bytes],
        options: ReadOptions | None = None,
        name: str = "The file",
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        """`pause` is called every few records, for a server that has other requests to attend to."""
        self._pause = pause
        self.name = name
        self.conversations = self.turns = self.bad_records = 0
        self.problems: list[Problem] = []
        # What was left out or changed, and how often. A key reads on from its count.
        self.notes: Counter[str] = Counter()
        self._options = options or ReadOptions()
        self._db = scratch_database()
        self._db.execute("CREATE TABLE conversations (line INTEGER, id TEXT, turns INTEGER, body TEXT)")
        self._db.execute("CREATE TABLE ids (scope TEXT, id TEXT, uses INTEGER, PRIMARY KEY (scope, id))")
        try:
            self._read(stream)
        except UnreadableFile as error:
            self._db.close()
            raise UnreadableFile(f"{name}: {error.message}", param="file") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def __iter__(self) -> Iterator[Conversation]:
        for (body,) in self._db.execute("SELECT body FROM conversations ORDER BY line, rowid"):
            fields = json.loads(body)
            del fields["format"]
            yield Conversation(**fields)

    def check(self, *, skip_bad: bool, needs_turns: bool = False) -> None:
        """Refuse a file with nothing to use, or with bad records unless they may be skipped."""
        if self.bad_records and not (skip_bad and self.conversations):
            lines = [f"  {problem}." for problem in self.problems[:_PROBLEMS_IN_ERROR]]
            if more := self.bad_records - len(lines):
                lines.append(f"  and {more:,} more.")
            count = "1 bad record" if self.bad_records == 1 else f"{self.bad_records:,} bad records"
            fix = ["Mend the file, or go on without them with --skip-bad."] if self.conversations else []
            message = "\n".join([f"{self.name} has {count}:", *lines, *fix])
            raise InvalidRequest(message, code="bad_records", param="file")
        if not self.conversations:
            raise UnreadableFile(f"{self.name} holds no conversations.", param="file")
        if needs_turns and not self.turns:
            raise InvalidRequest(
                f"{self.name} has no user messages, so there is nothing to replay.", param="file"
            )

    def keep_sample(self, size: int) -> None:
        """Keep that many of the conversations that have turns, by a hash of their ids: the same each time."""
        self._db.create_function("hash", 1, lambda text: hashlib.sha256(text.encode()).digest())
        sample = "SELECT rowid FROM conversations WHERE turns ORDER BY hash(id) LIMIT ?"
        self._db.execute(
            f"DELETE FROM conversations WHERE rowid NOT IN ({sample})", (min(size, self.conversations),)
        )
        self.conversations, self.turns = self._db.execute(
            "SELECT count(*), sum(turns) FROM conversations"
        ).fetchone()

    def _read(self, stream: IO[bytes]) -> None:
        encoding = self._options.encoding
        try:
            is_utf8 = codecs.lookup(encoding).name == "utf-8"
            text = io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding)
        except (LookupError, ValueError):
            raise UnreadableFile(f'"{encoding[:40]}" is not a known text encoding.') from None
        try:
            self._read_text(text)
        except UnicodeError:
            raise UnreadableFile(
                f"it is not {encoding} text. Save it as UTF-8, or name its encoding with --encoding "
                "(such as utf-16, cp1252 or gb18030). Unpack an archive, and save a workbook as CSV."
            ) from None
        finally:
            text.detach()

    def _read_text(self, text: TextIO) -> None:
        head = text.read(4096)
        text.seek(0)
        if not head.strip() and len(head) < 4096:
            return
        options, is_json = self._options, looks_like_json(head)
        log = MessageLog(self._db, options, self.notes)
        if is_json:
            records = json_records(text, lambda value: is_conversation(value, options))
        else:
            records = csv_records(text, options, self.notes)
        for number, (line, record) in enumerate(self._paced(records), 1):
            try:
                if isinstance(record, BadRecord):
                    raise record
                if is_json and (is_conversation(record, options) or not is_message(record, options)):
                    self._keep(line, to_conversation(record, options, self.notes))
                else:
                    log.add(line, record, is_row=not is_json)
            except BadRecord as error:
                # A JSON file may be one long line.
                self._report(line, str(error), number if is_json and number > line else None)
        for line, conversation in self._paced(log.conversations(self._report)):
            try:
                self._keep(line, conversation)
            except BadRecord as error:
                self._report(line, str(error))
        self.problems.sort(key=lambda problem: int(problem.place.split()[1].rstrip(",")))

    def _paced(self, items: Iterator[T]) -> Iterator[T]:
        for count, item in enumerate(items, 1):
            if count % 200 == 0:
                self._pause()
            yield item

    def _keep(self, line: int, conversation: Conversation) -> None:
        conversation.id = self._unused_id(conversation.scope, name_of(conversation))
        # Measured with escapes, as a client sends it.
        body = json.dumps(conversation.to_dict())
        if len(body) > MAX_CONVERSATION_BYTES:
            raise BadRecord(f"it is over the limit of {MAX_CONVERSATION_BYTES // 2**20} MiB")
        row = (line, conversation.id, conversation.turn_count, body)
        self._db.execute("INSERT INTO conversations VALUES (?, ?, ?, ?)", row)
        self.conversations += 1
        self.turns += conversation.turn_count

    def _unused_id(self, scope: str, name: str) -> str:
        count = "INSERT INTO ids VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET uses = uses + 1 RETURNING uses"
        unused = name
        while (uses := self._db.execute(count, (scope, unused)).fetchone()[0]) > 1:
            suffix = f"#{uses}"
            unused = unused[: MAX_NAME_LENGTH - len(suffix)] + suffix
        if unused != name:
            self.notes['conversations that repeat an id were given a suffix, such as "#2"'] += 1
        return unused

    def _report(self, line: int, cause: str, record: int | None = None) -> None:
        self.bad_records += 1
        if len(self.problems) < MAX_PROBLEMS_KEPT:
            self.problems.append(
                Problem(f"line {line}, record {record}" if record else f"line {line}", cause)
            )
