"""The rows of a CSV or TSV log, one message each."""

import csv
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from turnlane.core.jsonio import clean_text
from turnlane.transcripts.json_records import MAX_RECORD, Record
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord, UnreadableFile, quoted

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_HEADER_LENGTH = 2**16

# The csv module's own limit, 128 KiB a cell, is less than a long message.
csv.field_size_limit(MAX_RECORD)


def csv_records(text: TextIO, options: ReadOptions, notes: Counter[str]) -> Iterator[Record]:
    header_line, header, delimiter, padded = _find_header(text, options, notes)
    rows = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=padded, strict=True)
    while True:
        line = header_line + rows.line_num + 1
        try:
            cells = next(rows, None)
        except csv.Error as error:
            cause = f"its quotes do not pair up by line {header_line + rows.line_num} ({error})"
            yield line, BadRecord(f'{cause}. Quote the whole cell, and double each " inside it')
            continue
        if cells is None:
            return
        stripped = [cell.strip().lstrip("\ufeff") for cell in cells]
        if not any(stripped) or stripped in (header, ["```"]):
            continue
        if any(stripped[len(header) :]):
            cause = f"it has {len(cells)} cells and the header has {len(header)}"
            yield line, BadRecord(f"{cause}. Put quotes around text that holds {delimiter!r}")
        else:
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_RECORD):
        if len(line) == MAX_RECORD:
            raise UnreadableFile(f"a row is over the limit of {MAX_RECORD // 2**20} MiB.")
        yield clean_text(line)


def _find_header(text: TextIO, options: ReadOptions, notes: Counter[str]) -> tuple[int, list[str], str, bool]:
    """The first line that names a role column and a content column, and what separates its cells."""
    widest: list[str] = []
    titles = 0
    for number in range(1, _MAX_TITLE_LINES + 1):
        line = clean_text(text.readline(_MAX_HEADER_LENGTH))
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            if options.fields("role", header) and options.fields("content", header):
                _check_header(number, header, options)
                if titles:
                    notes["lines above the header were left out"] += titles
                return number, header, delimiter, f"{delimiter} " in line
            widest = max(widest, header, key=len)
        titles += bool(line.strip(_DELIMITERS + " \n"))
    if len(widest) < 2:
        raise UnreadableFile("it is not JSON, JSONL, or a CSV or TSV log with a header row.")
    raise UnreadableFile(
        f"no header names both a role and a content column (found {', '.join(map(quoted, widest[:12]))}). "
        "Name them with --role-field and --content-field."
    )


def _check_header(number: int, header: list[str], options: ReadOptions) -> None:
    for kind in ("id", "role", "content", "order"):
        found, given = options.fields(kind, header), getattr(options, f"{kind}_field")
        if found and header.count(found[0]) > 1:
            raise UnreadableFile(f"line {number} has two columns named {quoted(found[0])}. Rename one.")
        if not found and given and given != "none":
            columns = ", ".join(map(quoted, header[:12]))
            raise UnreadableFile(f"there is no column {quoted(given)}. The header has {columns}.")
