"""The rows of a Parquet file, as JSON records."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from turnlane.transcripts.formats.json_records import Record
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import UnreadableFile

# Few, since a small file can repeat one long text in every row.
_ROWS_AT_ONCE = 32


def parquet_records(
    stream: IO[bytes], options: ReadOptions, check: Callable[[int], None], spend: Callable[[int], None]
) -> Iterator[Record]:
    """Yield each row with its number.

    `check` is told the size that the file states, and `spend` that of its rows as they are read.
    """
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise UnreadableFile("it is Parquet, which needs an extra: pip install 'turnlane[parquet]'") from None
    try:
        file, number = ParquetFile(stream), 0
        check(sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)))
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            spend(batch.nbytes + batch.num_rows)
            for row in batch.to_pylist(maps_as_pydicts="strict"):
                number += 1
                yield number, _with_lists(_as_json(row), options)
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError):
        raise UnreadableFile("it is a Parquet file that is damaged, cut short or encrypted.") from None


def _as_json(value: Any) -> Any:
    """Turn a Parquet value into JSON.

    All the rows of a column have the same fields, so a null field of a message is one that it does not have.
    """
    if isinstance(value, dict):
        return {
            str(key): _as_json(item) for key, item in value.items() if item is not None or key == "content"
        }
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, bytes):
        # Some writers do not mark their text as text.
        return value.decode(errors="replace")
    if value != value:
        # NaN is how pandas writes a missing number.
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _with_lists(row: Any, options: ReadOptions) -> Any:
    """Parse the row's column of messages if it is JSON text, as it often is."""
    for key in options.fields("messages", row):
        if (
            isinstance(row[key], str)
            and row[key].lstrip().startswith("[")
            and not options.fields("role", row)
        ):
            with suppress(ValueError, RecursionError):
                row[key] = json.loads(row[key])
    return row
