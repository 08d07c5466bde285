"""Cells of a log that stand for more than their text: JSON, and a database's missing value."""

import json
import re
from collections import Counter
from typing import Any

from turnlane.core.jsonio import Json, clean
from turnlane.transcripts.fields import key_of
from turnlane.transcripts.messages.content_blocks import kind_of
from turnlane.transcripts.messages.pairs import pair_keys
from turnlane.transcripts.messages.speakers import is_message, role_of
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord, quoted

_NULLS = ("NULL", "null", "\\N")
_JSON_START = re.compile(r"""\s*((\[\s*)?\{\s*["']|\[\]$)""")


def json_column(row: Json, options: ReadOptions) -> str | None:
    """In a log that names no roles, the column that holds a whole message, or a list of them, as JSON."""
    if options.fields("role", row) or pair_keys(row, options):
        return None
    named = options.fields("messages", row) + options.fields("content", row)
    keys = [key for key in (*named, *row) if _JSON_START.match(row[key])]
    return next((key for key in keys if key in named or _holds_message(row[key], options)), None)


def _holds_message(cell: str, options: ReadOptions) -> bool:
    value = _parsed(cell)
    return is_message(value[0] if isinstance(value, list) and value else value, options)


def read_cells(row: Json, options: ReadOptions, notes: Counter[str]) -> Json | BadRecord:
    """Read the JSON and the NULLs in a row's cells.

    A message's text stays as it is, and a note says so, since a person may have typed JSON or NULL.
    """
    texts = pair_keys(row, options) or options.fields("content", row)[:1]
    column = json_column(row, options)
    row = {key: "" if cell in _NULLS and key not in texts else cell for key, cell in row.items()}
    if column:
        if (value := _parsed(row[column])) is None:
            return BadRecord(f"its {quoted(column)} is not valid JSON")
        if isinstance(value, list):
            value = {"messages": value}
        del row[column]
        return row | {f"{column}.{key}" if key in row else key: item for key, item in value.items()}
    for key in texts:
        if row[key] in _NULLS and key_of(row, "toolcalls functioncall"):
            row[key] = ""
        elif row[key] in _NULLS:
            notes["texts that read NULL were kept as text; empty the cells that mean no text"] += 1
        elif _is_parts(row[key], options) and role_of(row, options) not in ("tool", "call"):
            notes["texts that look like JSON parts were kept as text; parts are read from a JSON file"] += 1
    return row


def _is_parts(cell: str, options: ReadOptions) -> bool:
    value = _parsed(cell) if cell.lstrip().startswith(("{", "[")) else None
    if isinstance(value, dict):
        return kind_of(value)[1] is not None or is_message(value, options) or "choices" in value
    return isinstance(value, list) and value != [] and all(isinstance(part, dict | str) for part in value)


def _parsed(cell: str) -> Any:
    try:
        return clean(json.loads(cell))
    except (ValueError, RecursionError):
        return None
