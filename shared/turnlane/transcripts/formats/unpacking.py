"""From a file's bytes to its records, through gzip, a zip archive, a workbook or Parquet."""

import codecs
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from turnlane.core.jsonio import clean_text
from turnlane.transcripts.exports import slack
from turnlane.transcripts.formats.csv_records import NoHeader, csv_records, sheet_records
from turnlane.transcripts.formats.json_records import Record, json_records, looks_like_json
from turnlane.transcripts.formats.parquet import parquet_records
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import UnreadableFile, quoted

MAX_UNPACKED_BYTES = 2 * 2**30
# A workbook's texts are held in memory.
MAX_WORKBOOK_BYTES = 256 * 2**20
_MAX_LAYERS = 2
_EXPORT = re.compile(r"conversations([-_]\d+)?\.json")
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".gz", ".xlsx", ".parquet")
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


class Source(NamedTuple):
    """One text or sheet. `name` says which, where a file has several."""

    name: str
    has_rows: bool
    records: Iterator[Record]
    # Its place in an archive.
    path: str = ""


class Unpacker:
    def __init__(
        self, options: ReadOptions, notes: Counter[str], limit: int, step: Callable[[], None]
    ) -> None:
        self._options, self._notes, self._limit, self._step = options, notes, limit, step
        self._unpacked = 0

    def sources(self, stream: IO[bytes], name: str = "", layer: int = 0) -> Iterator[Source]:
        """Yield the texts, sheets or tables in a file. Each must be read to its end before the next is asked for."""
        magic = stream.read(4)
        stream.seek(0)
        if magic == b"\xd0\xcf\x11\xe0":
            raise UnreadableFile(
                "it is an old or password-protected workbook. Save it as plain .xlsx or as CSV."
            )
        if magic == b"PAR1":
            yield Source(name, False, parquet_records(stream, self._options, self._check, self._spend))
            return
        if not magic.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
            yield from self._text(stream, magic, name)
            return
        if layer == _MAX_LAYERS:
            raise UnreadableFile("it is an archive within archives. Unpack it first.")
        try:
            if magic.startswith(b"PK"):
                with zipfile.ZipFile(stream) as archive:
                    yield from self._archive(archive, stream, layer)
            else:
                with gzip.GzipFile(fileobj=stream, mode="rb") as packed:
                    yield from self._copy(packed.read, name, layer)
        except (*_DAMAGE, OSError, ValueError) as error:
            cause = quoted(error.strerror or error if isinstance(error, OSError) else error)
            raise UnreadableFile(
                f"it cannot be unpacked ({cause}). It may be damaged or cut short."
            ) from None

    def _archive(self, archive: zipfile.ZipFile, stream: IO[bytes], layer: int) -> Iterator[Source]:
        if "xl/workbook.xml" in archive.namelist():
            self._limit = min(self._limit, self._unpacked + MAX_WORKBOOK_BYTES)
            self._check(sum(member.file_size for member in archive.infolist()))
            yield from self._sheets(stream)
            return
        names = {
            each: PurePosixPath(each.filename).name.lower()
            for each in archive.infolist()
            if not each.is_dir()
        }
        files = [each for each, name in names.items() if not name.startswith(".")]
        files.sort(key=lambda each: each.filename)
        by_path = {each.filename: each for each in files}
        chosen = [by_path[path] for path in slack.files_to_read(list(by_path))]
        chosen = chosen or [each for each in files if _EXPORT.fullmatch(names[each])]
        chosen = chosen or [each for each in files if len(files) == 1 or names[each].endswith(_DATA_SUFFIXES)]
        if not chosen:
            raise UnreadableFile("the archive has no JSON, JSONL, CSV, TSV, .xlsx or Parquet file.")
        if any(each.flag_bits & 1 for each in chosen):
            raise UnreadableFile("the archive has a password. Unpack it first.")
        self._check(sum(each.file_size for each in chosen))
        if others := len(files) - len(chosen):
            self._notes["other files in the archive were left out"] += others
        for member in chosen:
            with archive.open(member) as packed:
                for source in self._copy(packed.read, quoted(member.filename), layer):
                    yield source._replace(path=clean_text(member.filename))

    def _copy(self, read: Callable[[int], bytes], name: str, layer: int) -> Iterator[Source]:
        with tempfile.TemporaryFile() as copy:
            while chunk := read(2**14):
                self._spend(copy.write(chunk))
            copy.seek(0)
            yield from self.sources(copy, name, layer + 1)

    def _sheets(self, stream: IO[bytes]) -> Iterator[Source]:
        from turnlane.transcripts.formats.workbooks import sheets

        refusals: dict[str, NoHeader] = {}

        def records(title: str, rows: Iterator[list[str]]) -> Iterator[Record]:
            try:
                yield from sheet_records(rows, self._options, self._notes)
            except NoHeader as error:
                refusals[title] = error

        count = 0
        for title, rows in sheets(stream, self._spend):
            count += 1
            yield Source(f"sheet {quoted(title)}", True, records(title, rows))
        if refusals and len(refusals) == count:
            raise max(refusals.values(), key=lambda error: len(error.message))
        for title in refusals:
            self._notes[
                f"sheets with no role and content columns, such as {quoted(title)}, were left out"
            ] += 1

    def _text(self, stream: IO[bytes], magic: bytes, name: str) -> Iterator[Source]:
        encoding = self._options.encoding
        try:
            if codecs.lookup(encoding).name == "utf-8":
                encoding = "utf-16" if magic[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
            text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)
        except (LookupError, ValueError):
            raise UnreadableFile(f'"{encoding[:40]}" is not a known text encoding.') from None

        def explained(records: Callable[[], Iterator[Record]]) -> Iterator[Record]:
            where = f"in {name}, " if name else ""
            try:
                yield from records()
            except UnicodeError:
                raise UnreadableFile(
                    f"{where}it is not {encoding} text. Save it as UTF-8, or name its encoding with --encoding "
                    "(such as cp1252, gb18030 or utf-16-le)."
                ) from None
            except UnreadableFile as error:
                raise UnreadableFile(where + error.message) from None

        try:
            ((_, head),) = explained(lambda: iter([(0, text.read(4096))]))
            text.seek(0)
            if head.strip() or len(head) == 4096:
                read = json_records if looks_like_json(head) else csv_records
                yield Source(
                    name, read is csv_records, explained(lambda: read(text, self._options, self._notes))
                )
        finally:
            if not stream.closed:
                text.detach()

    def _spend(self, size: int) -> None:
        self._check(size)
        self._unpacked += size
        self._step()

    def _check(self, size: int) -> None:
        if self._unpacked + size > self._limit:
            raise UnreadableFile(f"unpacked, it is over the limit of {self._limit // 2**20:,} MiB. Split it.")
