"""The rows of a CSV or TSV log or of a sheet, one message each."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import TextIO

from turnlane.core.jsonio import Json, clean_text
from turnlane.transcripts.formats.cells import json_column, read_cells
from turnlane.transcripts.formats.json_records import MAX_RECORD, Record
from turnlane.transcripts.messages.pairs import pair_keys
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord, UnreadableFile, quoted

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_HEADER_LENGTH = 2**16

# The csv module's own limit, 128 KiB a cell, is less than a long message.
csv.field_size_limit(MAX_RECORD)


class NoHeader(UnreadableFile):
    """It is no log at all, which is no fault in one sheet of several."""


def csv_records(text: TextIO, options: ReadOptions, notes: Counter[str]) -> Iterator[Record]:
    lines = (clean_text(text.readline(_MAX_HEADER_LENGTH)) for _ in count())
    seen: list[str] = []

    def splits(line: str) -> list[list[str]]:
        seen.append(line)
        return [next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in _DELIMITERS]

    header_line, header, choice = _find_header(map(splits, lines), options, notes)
    delimiter = _DELIMITERS[choice]
    padded = f"{delimiter} " in seen[header_line - 1]
    rest = chain(seen[header_line:], _lines(text))
    rows = csv.reader(rest, delimiter=delimiter, skipinitialspace=padded, strict=True)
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
        if record := _record(cells, header, f"Put quotes around text that holds {delimiter!r}"):
            yield line, record if isinstance(record, BadRecord) else read_cells(record, options, notes)


def sheet_records(rows: Iterator[list[str]], options: ReadOptions, notes: Counter[str]) -> Iterator[Record]:
    seen: list[list[str]] = []

    def splits(cells: list[str]) -> list[list[str]]:
        seen.append(cells)
        return [cells]

    header_line, header, _ = _find_header(map(splits, rows), options, notes)
    for line, cells in enumerate(chain(seen[header_line:], rows), header_line + 1):
        # A sheet leaves out the empty cells at the end of a row.
        cells += [""] * (len(header) - len(cells))
        if record := _record(cells, header, "Give each column a name"):
            yield line, record if isinstance(record, BadRecord) else read_cells(record, options, notes)


def _record(cells: list[str], header: list[str], advice: str) -> Json | BadRecord | None:
    stripped = [cell.strip().lstrip("\ufeff") for cell in cells]
    if not any(stripped) or stripped in (header, ["```"]):
        return None
    if any(stripped[len(header) :]):
        return BadRecord(f"it has {len(cells)} cells and the header has {len(header)}. {advice}")
    record: dict[str, str] = {}
    for number, (name, cell) in enumerate(zip(header, cells, strict=False), 1):
        record[name if name and name not in record else f"{name}#{number}"] = cell
    return record


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_RECORD):
        if len(line) == MAX_RECORD:
            raise UnreadableFile(f"a row is over the limit of {MAX_RECORD // 2**20} MiB.")
        yield clean_text(line)


def _find_header(
    lines: Iterator[list[list[str]]], options: ReadOptions, notes: Counter[str]
) -> tuple[int, list[str], int]:
    """The first line that names a role and a content column, or stands above a column of JSON messages.

    With it come its number, and which of the ways to split it does so.
    """
    widest: list[str] = []
    above: list[list[str]] = []
    titles = 0
    for number, splits in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
        for choice, cells in enumerate(splits):
            header = [cell.strip() for cell in cells]
            has_roles = options.fields("role", header) and options.fields("content", header)
            if has_roles or pair_keys(dict.fromkeys(header, ""), options):
                _check_header(number, header, options)
                if titles:
                    notes["lines above the header were left out"] += titles
                return number, header, choice
            names = [name.strip() for name in above[choice]] if above else []
            if json_column(dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)), options):
                if titles > 1:
                    notes["lines above the header were left out"] += titles - 1
                return number - 1, names, choice
            widest = max(widest, list(filter(None, header)), key=len)
        above = splits
        titles += all(any(map(str.strip, cells)) for cells in splits)
    if len(widest) < 2:
        raise NoHeader("it is not JSON, JSONL, or a log with a header row.")
    raise NoHeader(
        f"no header names both a role and a content column (found {', '.join(map(quoted, widest[:12]))}). "
        "A log has a row for each message. Name its columns with --role-field and --content-field."
    )


def _check_header(number: int, header: list[str], options: ReadOptions) -> None:
    if options.messages_field:
        raise UnreadableFile("it is a log, with a row for each message. Leave out --messages-field.")
    for kind in ("id", "role", "content", "order"):
        found, given = options.fields(kind, header), options.given(kind)
        if found and header.count(found[0]) > 1:
            raise UnreadableFile(f"line {number} has two columns named {quoted(found[0])}. Rename one.")
        if not found and given:
            columns = ", ".join(map(quoted, header[:12]))
            raise UnreadableFile(f"there is no column {quoted(given)}. The header has {columns}.")
