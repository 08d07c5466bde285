"""The sheets of an .xlsx workbook, as rows of text."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from turnlane.core.jsonio import clean_text
from turnlane.transcripts.problems import UnreadableFile

_MAX_ROWS = 2**20

# openpyxl warns of each style and extension that it could not write back, and nothing is written here.
warnings.filterwarnings("ignore", module="openpyxl")


def sheets(stream: IO[bytes], spend: Callable[[int], None]) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Yield each sheet's title and rows.

    `spend` is told each row's size, since many cells can point to one long text.
    """
    with _as_damage():
        # A message that starts with "=" may have been saved as a formula, with no value or an error for one.
        values, formulas = (load_workbook(stream, read_only=True, data_only=only) for only in (True, False))
    for pair in zip(values.worksheets, formulas.worksheets, strict=True):
        yield pair[0].title, _rows(pair, spend)


def _rows(pair: tuple[Any, Any], spend: Callable[[int], None]) -> Iterator[list[str]]:
    with _as_damage():
        for sheet in pair:
            # Some programs state a size that leaves out most of the sheet.
            sheet.reset_dimensions()
        for number, (values, formulas) in enumerate(zip(pair[0].values, pair[1].values, strict=True), 1):
            if number > _MAX_ROWS:
                raise UnreadableFile(f"a sheet has over {_MAX_ROWS:,} rows.")
            cells = [
                _text(typed if value in (None, "#NAME?") else value)
                for value, typed in zip(values, formulas, strict=True)
            ]
            spend(len(cells) + sum(map(len, cells)))
            yield cells


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else clean_text(unescape(str(value))).replace("\r\n", "\n")


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except UnreadableFile:
        raise
    except Exception:
        # openpyxl has no error of its own: damage comes out as whatever its parsing runs into.
        raise UnreadableFile(
            "the workbook is damaged. Open it and save it again, or save it as CSV."
        ) from None
