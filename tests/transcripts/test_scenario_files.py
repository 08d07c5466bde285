"""Reading scenario files: as people write them, and refused with a line when they cannot be trusted."""

import pytest

from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.scenarios.files import ScenarioFiles
from turnlane.transcripts.scenarios.questions import judges_verdict

GOOD = "name: é\nturns:\n  - user: hi\n    expect:\n      says: [hello]\n"
TURN = "turns:\n  - user: hi\n"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "a.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
        with ScenarioFiles([tmp_path]) as scenarios:
            return [each.body for each in scenarios]

    return read


@pytest.mark.parametrize(
    "data",
    [
        GOOD.replace("\n", "\r\n"),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        f"# A comment\n---\n{GOOD}---\n",
        "- " + GOOD.replace("\n", "\n  "),
        GOOD.replace("[hello]", "hello"),
        '{"name": "é", "turns": [{"user": "hi", "expect": {"says": ["hello"]}}]}',
    ],
    ids=range(7),
)
def test_a_file_reads_the_same_however_it_is_saved(read, data):
    assert read(data) == read(GOOD)


def test_text_stays_as_it_is_written(read):
    text = "turns:\n  - user: no\n    expect:\n      says: [4.50, true, 12:30]\n"
    (scenario,) = read(text + "      state: {a: 007, b: no, c: 2026-01-02, d: 7, e: true, f: '7', g: 1.5}")
    (turn,) = scenario["turns"]
    assert (turn["user"][0]["content"], turn["expect"]["says"]) == ("no", ["4.50", "true", "12:30"])
    assert list(turn["expect"]["state"].values()) == ["007", "no", "2026-01-02", 7, True, "7", 1.5]


def test_anchors_share_parts_between_scenarios(read):
    first, second = read("- &all {name: a, turns: [{user: hi, expect: {says: x}}]}\n- {<<: *all, name: b}\n")
    assert second == first | {"name": "b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("says", "say"), ':5: "say" is unknown. Did you mean "says"?'),
        (GOOD.replace("turns", "turn"), ':2: "turn" is unknown'),
        (TURN + "    expect:\n      calls: {tool: a,\n        argument: {}}", ':5: "argument" is unknown'),
        (GOOD + "      says: [bye]\n", ':6: "says" is given twice'),
        (GOOD + "    user: again\n", ':6: "user" is given twice'),
        (GOOD + "    event: Sent.\n", ":3: this turn needs exactly one of user, resume, event"),
        (GOOD + "  - expect: {says: x}\n", ":6: this turn needs exactly one"),
        (GOOD + "      never_says:\n", ':6: "never_says" has no value'),
        (GOOD + "      never_calls: []\n", ':6: "never_calls"'),
        (GOOD + "      never_says: ['']\n", ':6: this item of "never_says" is empty'),
        (
            GOOD + "      matches: '(a'\n",
            ':6: this item of "matches" is not a usable regular expression: unclosed',
        ),
        (GOOD + "      hands_over: maybe\n", ':6: "hands_over" should be a valid boolean'),
        (TURN + "    expect: {}\n", ':3: "expect" expects nothing'),
        (GOOD + f"memory: {{{'k' * 999}: 1}}", ':6: "memory" is not valid'),
        (
            GOOD + "  - user: hi\n" * 99 + f"tools: {{a: {'x' * 200_000}}}",
            ":1: this scenario is over the limit",
        ),
        (TURN, ":1: this scenario expects nothing"),
        (GOOD.replace("  - user", "\t- user"), ":3: it is not valid YAML"),
        (GOOD.replace("hi", "Note: hi"), ":3: it is not valid YAML"),
        (GOOD.replace("hi", "!!python/name:os.system x"), ":3: it has the tag"),
        (GOOD.replace("hello", "“hello”"), ":5: it has curly quotes"),
        (GOOD.replace("hi", "*hi"), ":3: no anchor"),
        (GOOD.encode("cp1252"), ":1: it is not UTF-8"),
        ("# Nothing yet\n", ":1: it has no scenario"),
        ("hello", ":1: this scenario should be an object"),
        ("a: " + "[" * 99 + "]" * 99, ":1: it is nested more than"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)),
            ":1: it has more than",
        ),
    ],
    ids=lambda value: value[:30] if value[:1] == ":" else "",
)
def test_a_bad_file_is_refused_with_its_line(read, text, message):
    with pytest.raises(InvalidRequest) as refused:
        read(text)
    assert f"a.yaml{message}" in refused.value.message


def test_a_folder_with_no_scenario_is_refused(tmp_path):
    with pytest.raises(InvalidRequest, match=r"has no \.yaml"):
        ScenarioFiles([tmp_path])


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("YES", True),
        ("**Yes**, it did.", True),
        ("Answer: no\nIt was rude.", False),
        ("NO it was rude", False),
        ("No idea.", None),
        ("YES or NO", None),
        ("Yesterday it was.", None),
        ("", None),
    ],
)
def test_only_a_clear_yes_or_no_is_a_verdict(text, verdict):
    assert judges_verdict({"text": text, "error": None})[0] is verdict
