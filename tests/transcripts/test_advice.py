"""Doing what an error says, with the names that it lists, gets the file read."""

import json

import pytest
from click.testing import CliRunner

from tests.transcripts.files import as_bytes, workbook
from turnlane.cli.commands.convert import convert
from turnlane.core.errors import InvalidRequest

HI = {"role": "user", "content": "Café?"}
NESTED = {"by": {"side": "user"}, "payload": {"words": "Café?"}}
COLUMNS = [("--role-field", "who"), ("--content-field", "said")]
PATHS = [("--role-field", "by.side"), ("--content-field", "payload.words")]


@pytest.mark.parametrize(
    ("data", "steps"),
    [
        ({"id": "a", "log": {"entries": [HI]}}, [("--messages-field", "log.entries")]),
        ({"id": "a", "runs": [{"steps": [HI]}], "n": 1}, [("--messages-field", "runs.*.steps")]),
        ({"messages": [NESTED]}, PATHS),
        ([NESTED], PATHS),
        ({"items": [NESTED], "n": 1}, [("--messages-field", "items"), *PATHS]),
        ([{"author": {"id": 7, "side": "user"}, "text": "Café?"}], [("--role-field", "author.side")]),
        ([{"sender": "u-17", "side": "user", "text": "Café?"}], [("--role-field", "side")]),
        ([{"role": "user", "content": {"words": "Café?"}}], [("--content-field", "content.words")]),
        (
            [{"role": "user", "body": [{"type": "p", "words": "Café?"}]}],
            [("--content-field", "body.*.words")],
        ),
        ([{"role": "shopper", "content": "Café?"}], [("--role", "shopper=user")]),
        ([HI, {"role": "memo"}], [("--role", "memo=skip")]),
        ("who,said\nuser,Café?\n", COLUMNS),
        (workbook(S=[["who", "said"], ["user", "Café?"]]), COLUMNS),
        ("role,text\nuser,Café?\n".encode("cp1252"), [("--encoding", "cp1252")]),
        ("role,text\nuser,Café?\nbot,a,b\n", [("--skip-bad",)]),
    ],
    ids=range(15),
)
def test_an_errors_advice_works(data, steps):
    def run(flags):
        return CliRunner().invoke(convert, ["-", *flags], input=as_bytes(data))

    flags = []
    for step in steps:
        assert isinstance(error := run(flags).exception, InvalidRequest)
        assert all(word.partition("=")[0] in error.message for word in step), error.message
        flags += step
    assert json.loads(run(flags).stdout)["messages"] == [HI]


def test_an_id_may_be_at_a_path_in_a_record_or_in_a_message():
    for data in ({"meta": [{"Case": 7}], "messages": [HI]}, [{"meta": [{"Case": 7}], **HI}]):
        done = CliRunner().invoke(convert, ["-", "--id-field", "meta[0].case"], input=as_bytes(data))
        assert json.loads(done.stdout)["id"] == "7"
