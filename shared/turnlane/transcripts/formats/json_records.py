"""The records of a JSON or JSONL file, one at a time, each with its line."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from turnlane.core.jsonio import MAX_DEPTH
from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES, MAX_LINE_BYTES
from turnlane.transcripts.fields import leave_out
from turnlane.transcripts.layouts.finding import Filed, is_conversation, members, table_rows, wrapped
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord, UnreadableFile

MAX_RECORD = MAX_CONVERSATION_BYTES
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
# Longer than any number or keyword that the end of the buffer could have cut.
_MARGIN = 64
_DECODER = json.JSONDecoder()
_NOT_SPACE = re.compile(r"\S")
# A comment or a Markdown fence on a line of its own, as text copied from a page has.
_ASIDES = ("```", "//", "#")

# A line number, and the value there or why there is none.
Record = tuple[int, Any]


def looks_like_json(head: str) -> bool:
    head = "\n".join(filter(_holds_data, head.split("\n")))
    return re.match(r'\s*(\{\s*["}\']|\[\s*[\[\]{"]|"\{\\")', head) is not None


def _holds_data(line: str) -> bool:
    return bool(line := line.strip()) and not line.startswith(_ASIDES)


def json_records(text: TextIO, options: ReadOptions, notes: Counter[str]) -> Iterator[Record]:
    """Yield each record with its line. The values are not cleaned yet, and may hold what cannot be stored."""
    one_a_line = _is_jsonl(text, limit := _limit(options))
    text.seek(0)
    for line, record in _lines(text, limit) if one_a_line else _Document(text, options, notes).records():
        try:
            many = wrapped(record, options, notes)
        except RecursionError:
            # It is refused for its depth when it is read.
            many = []
        yield from ((line, each) for each in many or [record])


def _limit(options: ReadOptions) -> int:
    return MAX_LINE_BYTES if options.keeps_whole_lines else MAX_RECORD


def _too_large(limit: int) -> str:
    return f"is over the limit of {limit // 2**20} MiB for one record"


def _is_jsonl(text: TextIO, limit: int) -> bool:
    lines = (line for line in iter(lambda: text.readline(limit), "") if _holds_data(line))
    first = next(lines, "")
    if not first.endswith("\n") or not (second := next(lines, "")):
        return first.rstrip().endswith("},")
    if not isinstance(_parse_line(first), BadRecord):
        return True
    # A damaged first line must not hide the good lines after it.
    if first.lstrip().startswith("[") or first.rstrip().endswith(("[", "{")):
        return False
    return isinstance(_parse_line(second), dict)


def _lines(text: TextIO, limit: int) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: text.readline(limit), ""), 1):
        if len(line) == limit and not line.endswith("\n"):
            while (rest := text.readline(2**20)) and not rest.endswith("\n"):
                pass
            yield number, BadRecord(f"it {_too_large(limit)}")
        # Joining files that each start with a byte order mark leaves marks in the middle.
        elif _holds_data(line := line.lstrip("\ufeff")):
            yield number, _parse_line(line)


def _parse_line(line: str) -> Any:
    try:
        return json.loads(line.rstrip().removesuffix(","))
    except RecursionError:
        return BadRecord(f"it {_TOO_DEEP}")
    except json.JSONDecodeError as error:
        return BadRecord(f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})")
    except ValueError:
        return BadRecord("it holds a number with too many digits")


def _placed(many: list[Filed], lines: dict[str, int], line: int) -> Iterator[Record]:
    return ((lines.get(filed.key, line), filed) for filed in many)


class _Document:
    """Walks the outer list or object and leaves each value in it to the json module.

    So a value reads the same here as in JSONL, half an emoji included, and errors have a line.
    """

    def __init__(self, text: TextIO, options: ReadOptions, notes: Counter[str]) -> None:
        self._text, self._options, self._notes = text, options, notes
        self._buffer, self._at, self._line, self._last_size = "", 0, 1, 0

    def records(self) -> Iterator[Record]:
        while first := self._peek():
            if first == "[":
                yield from self._items()
            elif first == "{":
                yield from self._object()
            elif self._buffer.startswith('"{', self._at):
                # LlamaIndex has saved its store as JSON inside a JSON string.
                yield from _Document(io.StringIO(self._value()), self._options, self._notes).records()
            elif self._buffer.startswith(_ASIDES, self._at):
                self._advance(self._buffer.find("\n", self._at) + 1 or len(self._buffer))
            else:
                raise self._unreadable("is not valid JSON (expecting a list or an object)")

    def _object(self) -> Iterator[Record]:
        """One conversation, or many: {"data": [conversations]} and {id: conversation} are streamed."""
        line, fields, wrapper, size = self._line, dict[str, Any](), False, 0
        lines: dict[str, int] = {}
        by_id = False
        for _ in self._members("}"):
            key = self._value()
            if not isinstance(key, str) or self._peek() != ":":
                raise self._unreadable("is not valid JSON (expecting a quoted key and a colon)")
            if (
                size > _limit(self._options) // 2
                and len(fields) > 1
                and (many := members(fields, self._options, self._notes))
            ):
                yield from _placed(many, lines, line)
                fields, lines, size, by_id = {}, {}, 0, bool(many[0].key)
            lines[key] = self._line
            self._advance(self._at + 1)
            if self._peek() != "[":
                fields[key] = self._value()
                size = self._grown(size)
                continue
            items = self._items()
            held: list[Any] = []
            fields[key] = held
            for item in items:
                if not held and is_conversation(item[1], self._options):
                    wrapper = True
                    yield item
                    yield from items
                    break
                held.append(item[1])
                size = self._grown(size)
        fields = {key: value for key, value in fields.items() if value != [] or not wrapper}
        if by_id:
            many = [Filed(*each) for each in fields.items()]
        else:
            many = [Filed("", row) for row in self._table(fields)] or members(
                fields, self._options, self._notes
            )
        if many:
            yield from _placed(many, lines, line)
        elif not wrapper or is_conversation(fields, self._options):
            yield line, fields
        else:
            leave_out(fields, self._notes)

    def _table(self, fields: dict[str, Any]) -> list[Any]:
        try:
            return table_rows(fields, self._options, self._notes)
        except RecursionError:
            raise self._unreadable(_TOO_DEEP) from None

    def _grown(self, size: int) -> int:
        if size + self._last_size > _limit(self._options):
            raise self._unreadable(f"is in a conversation that {_too_large(_limit(self._options))}")
        return size + self._last_size

    def _items(self) -> Iterator[Record]:
        for _ in self._members("]"):
            yield self._line, self._value()

    def _members(self, closer: str) -> Iterator[None]:
        self._advance(self._at + 1)
        while self._peek() != closer:
            yield
            if self._peek() == ",":
                self._advance(self._at + 1)
            elif self._peek() != closer:
                cause = f'expecting "," or "{closer}"' if self._peek() else "the file is cut short"
                raise self._unreadable(f"is not valid JSON ({cause})")
        self._advance(self._at + 1)

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._buffer) - _MARGIN or error.msg.startswith("Unterminated")
                if cut and self._read_more():
                    continue
                self._advance(error.pos)
                raise self._unreadable(f"is not valid JSON ({error.msg.removesuffix(' at')})") from None
            except RecursionError:
                raise self._unreadable(_TOO_DEEP) from None
            except ValueError:
                raise self._unreadable("holds a number with too many digits") from None
            if end < len(self._buffer) - _MARGIN or not self._read_more():
                self._last_size = end - self._at
                self._advance(end)
                return value

    def _peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found.group()

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._at
        if held > _limit(self._options):
            raise self._unreadable(f"starts a value that {_too_large(_limit(self._options))}")
        # Doubling keeps a large value from being parsed again for every small read.
        if more := self._text.read(max(held, 2**16)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _unreadable(self, cause: str) -> UnreadableFile:
        return UnreadableFile(f"line {self._line} {cause}. Fix the file there.")
