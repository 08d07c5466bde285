"""Results as JSONL, and as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from turnlane.core.jsonio import Json, dumps
from turnlane.transcripts.comparing.results import problems_of

CSV_COLUMNS = (
    *("conversation", "turn", "status", "equal", "score", "similarity", "tools_match"),
    *("input", "recorded", "reply", "recorded_tool_calls", "tool_calls"),
    *("latency_ms", "input_tokens", "output_tokens", "error", "model_verdict", "model_reason"),
)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def jsonl_line(result: Json) -> str:
    return dumps(result) + "\n"


def csv_header() -> str:
    # Without a byte order mark, Excel reads UTF-8 as its local code page.
    return "\ufeff" + _row(CSV_COLUMNS)


def csv_line(result: Json) -> str:
    verdict = result.get("verdict") or {}
    flat = (result["usage"] or {}) | result
    flat["error"] = (result["error"] or {}).get("message")
    flat["error"] = flat["error"] or "\n".join(problems_of(result)) or None
    flat |= {"model_verdict": verdict.get("label"), "model_reason": verdict.get("reason")}
    return _row(_cell(flat.get(name)) for name in CSV_COLUMNS)


def _cell(value: Any) -> Any:
    if isinstance(value, bool | list):
        return "" if value == [] else dumps(value)
    # A spreadsheet would run such a text as a formula, unless an apostrophe comes first.
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value[:1] in ("\t", "\r")):
        return "'" + value
    return value


def _row(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons would find a formula after one.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return line.getvalue()
