"""Archives and workbooks."""

import gzip
import io
import random
from contextlib import suppress
from datetime import date, datetime, time

import pytest

from tests.transcripts.files import notes, opened, read, said, workbook, zipped
from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.reading import ConversationFile

LOG = "role,text\nuser,Hi\nbot,Yes\n"
ROWS = [["role", "text"], ["user", "Hi"]]


def chat(name):
    return [{"id": name, "messages": [{"role": "user", "content": "Hi"}]}]


def test_an_export_is_read_from_its_conversation_files_alone():
    files = {"conversations-001.json": chat("b"), "conversations-000.json": chat("a"), "user.json": {"a": 1}}
    assert [found.id for found in read(zipped(files))] == ["a", "b"]
    assert "other files" in notes(zipped(files))


def test_each_file_of_an_archive_is_a_log_of_its_own_and_is_named_in_a_problem():
    files = {"a.csv": LOG, "b.csv": LOG + "cat,?\n", "__MACOSX/._a.csv": b"\0\5", "c.xlsx": workbook(S=ROWS)}
    with opened(zipped(files)) as file:
        assert [len(found.messages) for found in file] == [2, 2, 1]
        assert [problem.place for problem in file.problems] == ['line 4 of "b.csv"']


def test_a_workbook_is_read_as_its_cells_show():
    rows = [
        ["Chats in May"],
        [],
        [None, "Ticket ID", "Created At", "Sender", "Message"],
        [None, 7.0, datetime(2026, 5, 1, 9, 2), "Agent", 42],
        [None, 7, datetime(2026, 5, 1, 9, 1), "Customer", "=) one_x000D_\ntwo"],
    ]
    data = workbook(Summary=[["total", 2]], Chats=rows)
    (found,) = read(data)
    assert (found.id, said(found)) == ("7", ["user: =) one\ntwo", "assistant: 42"])
    assert '"Summary"' in notes(data)


def test_a_workbooks_date_and_time_columns_are_one_time():
    rows = [[date(2026, 5, 2), time(0, 1), "bot", "2"], [date(2026, 5, 1), time(23, 59), "user", "1"]]
    assert said(read(workbook(S=[["Date", "Time", "Role", "Text"], *rows]))[0]) == ["user: 1", "assistant: 2"]


@pytest.mark.parametrize(
    "pack",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: zipped({"a.csv": text}),
        lambda text: workbook(S=[*ROWS, *[["user", text[:30_000]]] * 70]),
    ],
)
def test_what_unpacks_to_more_than_the_limit_is_refused(pack):
    with pytest.raises(InvalidRequest, match="over the limit of 1 MiB"):
        ConversationFile(io.BytesIO(pack("x" * 2**21)), max_unpacked=2**20)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(LOG.encode())[:-9], "cut short"),
        (zipped({"a.csv": LOG})[:-30], "cut short"),
        (zipped({"a.png": "", "b.png": ""}), "no JSON"),
        (zipped({"a.json": '[{"a": }]'}), 'in "a.json", line 1'),
        (zipped({"xl/workbook.xml": "<"}), "damaged"),
        (gzip.compress(gzip.compress(gzip.compress(b""))), "Unpack it"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or password-protected"),
    ],
    ids=range(7),
)
def test_an_archive_that_cannot_be_used_says_why(data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(data)


def test_a_damaged_archive_is_refused_or_read_whole():
    rng = random.Random(0)
    for whole in (gzip.compress(LOG.encode(), mtime=0), zipped({"a.csv": LOG})):
        for _ in range(300):
            data = bytearray(whole)
            data[rng.randrange(4, len(data))] = rng.randrange(256)
            with suppress(InvalidRequest):
                assert said(read(bytes(data))[0]) == ["user: Hi", "assistant: Yes"]
