"""Reads a conversation file of any known kind, and checks all of it before any of it is used."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import MAX_NAME_LENGTH
from turnlane.core.jsonio import clean, clean_text
from turnlane.transcripts.conversation import FORMAT, MAX_CONVERSATION_BYTES, WHOLE_FORMAT, Conversation
from turnlane.transcripts.exports.gathering import Gathering
from turnlane.transcripts.fields import leave_out
from turnlane.transcripts.formats.unpacking import MAX_UNPACKED_BYTES, Source, Unpacker
from turnlane.transcripts.layouts.branches import flattened
from turnlane.transcripts.layouts.finding import Filed, is_conversation
from turnlane.transcripts.layouts.message_log import MessageLog, id_keys
from turnlane.transcripts.layouts.parts import Parts
from turnlane.transcripts.layouts.record_shapes import name_of, to_conversation
from turnlane.transcripts.messages.doubts import without_ignored
from turnlane.transcripts.messages.pairs import pair_keys
from turnlane.transcripts.messages.speakers import is_message
from turnlane.transcripts.names import ReadOptions, is_bare_id
from turnlane.transcripts.problems import BadRecord, Problem, UnreadableFile
from turnlane.transcripts.scratch import scratch_database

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
        max_unpacked: int = MAX_UNPACKED_BYTES,
    ) -> None:
        """`pause` is called every few records, for a server that has other requests to attend to."""
        self._pause, self._steps = pause, 0
        # The name of the archive's file or the workbook's sheet that is being read.
        self._source_number, self._source_name = 0, ""
        self._source_names = [""]
        self.name = name
        self.conversations = self.turns = self.bad_records = 0
        self.problems: list[Problem] = []
        # What was left out or changed, and how often. Each key is worded to follow its count.
        self.notes: Counter[str] = Counter()
        self._options = options or ReadOptions()
        self._db = scratch_database()
        self._db.execute(
            "CREATE TABLE conversations (source INTEGER, line INTEGER, id TEXT, turns INTEGER, body TEXT)"
        )
        self._db.execute("CREATE TABLE ids (scope TEXT, id TEXT, uses INTEGER, PRIMARY KEY (scope, id))")
        self._parts = Parts()
        self._gathering = Gathering(self._db, self._options, self.notes, self._step)
        try:
            for source in Unpacker(self._options, self.notes, max_unpacked, self._step).sources(stream):
                self._read(source)
            self._keep_gathered()
            if self._parts.is_open:
                raise UnreadableFile("it ends in the middle of a session. Export it again.")
        except UnreadableFile as error:
            self._db.close()
            raise UnreadableFile(f"{name}: {error.message}", param="file") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def __iter__(self) -> Iterator[Conversation]:
        for (body,) in self._db.execute("SELECT body FROM conversations ORDER BY source, line, rowid"):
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
            fix = ["Fix the file, or go on without them with --skip-bad."] if self.conversations else []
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

    def ranked_notes(self) -> list[tuple[str, int]]:
        """The notes, the most frequent first.

        Those on fields that were left out come last, since an export has dozens.
        """
        return sorted(
            self.notes.most_common(), key=lambda note: note[0].startswith(("values of", "cells of"))
        )

    def _read(self, source: Source) -> None:
        self._source_number, self._source_name = self._source_number + 1, source.name
        self._source_names.append(source.name)
        earlier = len(self.problems)
        log = MessageLog(self._db, self._options, self.notes, self._step, is_row=source.has_rows)
        for number, (line, record) in enumerate(source.records, 1):
            self._step()
            try:
                if isinstance(record, BadRecord):
                    raise record
                if source.has_rows:
                    record = without_ignored(record, self._options, self.notes)
                if source.has_rows and _is_whole(record, self._options):
                    self._keep(line, to_conversation(record, self._options, self.notes))
                elif source.has_rows:
                    log.add(line, record)
                else:
                    filed = record if isinstance(record, Filed) else Filed("", record)
                    self._read_json(line, filed, log, source.path)
            except BadRecord as error:
                # A JSON file may be one long line.
                self._report(line, str(error), number if not source.has_rows and number > line else None)
        for line, conversation in log.conversations(self._report):
            try:
                self._keep(line, conversation)
            except BadRecord as error:
                self._report(line, str(error))
        self.problems[earlier:] = sorted(self.problems[earlier:], key=_line_of)

    def _read_json(self, line: int, filed: Filed, log: MessageLog, path: str) -> None:
        options = self._options
        try:
            is_own = isinstance(filed.record, dict) and filed.record.get("format") in (FORMAT, WHOLE_FORMAT)
            record: Any = clean(filed.record if is_own else flattened(filed.record, options))
        except ValueError as error:
            raise BadRecord(str(error)) from None
        try:
            if not is_own:
                record = without_ignored(record, options, self.notes)
                if self._gathering.take(record, self._source_number, path, line):
                    return
            if not is_own and _belongs_in_log(record, options):
                log.add(line, record)
            elif _is_heading(record, options):
                leave_out(record, self.notes)
            else:
                conversation = to_conversation(record, options, self.notes, clean_text(filed.key))
                if is_own and options.keeps_whole_lines:
                    self._keep_line(line, conversation)
                elif whole := self._parts.joined(conversation):
                    self._keep(line, whole)
        except RecursionError:
            raise BadRecord("it holds JSON text that is nested too deeply") from None

    def _keep_gathered(self) -> None:
        for source, line, record in self._gathering.conversations():
            self._source_number, self._source_name = source, self._source_names[source]
            try:
                if isinstance(record, BadRecord):
                    raise record
                usual = ReadOptions(roles={"skip": "skip", "system": "system"}, order_field="none")
                self._keep(line, to_conversation(record, usual, self.notes))
            except BadRecord as error:
                self._report(line, str(error))

    def _step(self) -> None:
        self._steps += 1
        if self._steps % 200 == 0:
            self._pause()

    def _keep(self, line: int, conversation: Conversation) -> None:
        conversation.id = self._unused_id(conversation.scope, name_of(conversation))
        # Measured with escapes, as a client sends it.
        body = json.dumps(conversation.to_dict())
        if len(body) > MAX_CONVERSATION_BYTES:
            raise BadRecord(f"it is over the limit of {MAX_CONVERSATION_BYTES // 2**20} MiB")
        self._add(line, conversation, body)

    def _keep_line(self, line: int, conversation: Conversation) -> None:
        name = name_of(conversation)
        conversation.id = name if conversation.stored else self._unused_id(conversation.scope, name)
        self._add(line, conversation, json.dumps(conversation.to_dict()))
        self.conversations -= bool(conversation.stored.get("part"))

    def _add(self, line: int, conversation: Conversation, body: str) -> None:
        row = (self._source_number, line, conversation.id, conversation.turn_count, body)
        self._db.execute("INSERT INTO conversations VALUES (?, ?, ?, ?, ?)", row)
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
            place = f"line {line}, record {record}" if record else f"line {line}"
            self.problems.append(
                Problem(f"{place} of {self._source_name}" if self._source_name else place, cause)
            )


def _belongs_in_log(record: Any, options: ReadOptions) -> bool:
    if is_conversation(record, options):
        return False
    return not _is_lone_pair(record, options) if pair_keys(record, options) else is_message(record, options)


def _is_heading(record: Any, options: ReadOptions) -> bool:
    """Whether the record is SillyTavern's first line, which only describes the chat."""
    if not isinstance(record, dict) or not record.keys() >= {"user_name", "character_name"}:
        return False
    return not is_conversation(record, options) and ("chat_metadata" in record or "create_date" in record)


def _is_whole(row: Any, options: ReadOptions) -> bool:
    return any(isinstance(row[key], list) for key in options.fields("messages", row)) or _is_lone_pair(
        row, options
    )


def _is_lone_pair(record: Any, options: ReadOptions) -> bool:
    """Whether the record is a question and its answer that name no conversation, and so are a whole one."""
    if options.id_field or not pair_keys(record, options):
        return False
    return all(map(is_bare_id, id_keys(record, options)))


def _line_of(problem: Problem) -> int:
    return int(problem.place.split()[1].rstrip(","))
