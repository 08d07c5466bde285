import csv
import io

import pytest

from tests.transcripts.results import call, result, said
from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.comparing.baseline import Baseline
from turnlane.transcripts.comparing.judging import with_verdict
from turnlane.transcripts.comparing.result_files import csv_header, csv_line
from turnlane.transcripts.comparing.results import outcome, recorded_tools, reply_text
from turnlane.transcripts.comparing.similarity import differences, similarity
from turnlane.transcripts.comparing.summary import Summary, floored


def test_chinese_is_compared_by_character():
    assert similarity("好的，你住在上海。", "好的，你住在北京。") == pytest.approx(7 / 9, abs=1e-4)
    assert similarity("你好", "再见") == 0


def test_only_equal_texts_score_one():
    assert similarity("Yes.", " Yes.\n") == 1
    assert 0.99 < similarity("Yes.", "yes.") < 1


def test_differences_alternate_between_shared_and_own_text():
    assert differences("It is approved", "It is not approved") == (
        ["It is approved"],
        ["It is ", "not ", "approved"],
    )
    assert differences("上海好", "北京好") == (["", "上海", "好"], ["", "北京", "好"])


def test_a_reply_sent_as_several_messages_counts_whole():
    answer = {"role": "tool", "tool_call_id": "c", "content": "7"}
    assert (
        reply_text([said("Wait"), call("f", "{}"), answer, said("Seven"), said("More?")])
        == "Wait\nSeven\nMore?"
    )


def test_tool_calls_match_by_name_and_parsed_arguments():
    recorded = [call("f", '{"a": 1, "b": 2}'), call("g", "")]
    assert result(recorded, [call("g", "{}"), call("f", '{"b":2.0,"a":1}')])["equal"] is True
    changed = result(
        [*recorded, said("Done")], [call("f", '{"a": true, "b": 2}'), call("g", ""), said("Done")]
    )
    assert (changed["tools_match"], changed["similarity"], changed["score"]) == (False, 1, 0)


def test_a_reused_call_id_is_answered_by_the_result_after_it():
    seven, nine = ({"role": "tool", "tool_call_id": "c", "content": text} for text in "79")
    found = recorded_tools([call("f", "{}"), seven, call("unanswered", "{}"), call("g", "{}"), nine])
    assert [(tool["name"], tool["result"]) for tool in found] == [("f", "7"), ("g", "9")]


def test_the_summary_counts_each_outcome_with_latency_and_cost():
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    results = [
        result("a", "a", latency_ms=10, usage=usage),
        result("a b", "a c", latency_ms=20, usage=usage),
        result("a", [], status="failed"),
        result([], "a", latency_ms=900),
        result("a", [], status="cancelled"),
    ]
    assert list(map(outcome, results)) == ["equal", "changed", "failed", "unrecorded", "unfinished"]
    summary = Summary({"input": 2, "output": 10})
    for item in results:
        summary.add(item)
    totals = summary.to_dict()
    assert (totals["score"], totals["similarity"], totals["cost"]) == (0.5, 0.75, 0.006)
    assert totals["latency_ms"] == {"p50": 20, "p95": 900, "p99": 900}
    assert totals["histogram"] == [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]
    assert floored(99.999, 1) == "99.9"


def test_a_baseline_takes_the_place_of_the_recording_for_the_same_input():
    with Baseline([result("recorded", "old")]) as baseline:
        assert baseline.applied_to(result("recorded", "old"))["equal"] is True
        assert baseline.applied_to(result("new", "new"))["recorded"] == "old"
        assert baseline.applied_to(result("old", "old") | {"input": "Another"})["equal"] is None
    with pytest.raises(InvalidRequest, match="not a replay's"):
        Baseline([{"messages": []}])


@pytest.mark.parametrize(
    ("answer", "label", "score"),
    [
        ("**WORSE**: wrong date", "worse", 0),
        ("Verdict: same", "same", 1),
        ("Not worse", None, None),
        (None,) * 3,
    ],
)
def test_a_verdict_is_marked_as_a_models_and_never_guessed(answer, label, score):
    judged = with_verdict(result("a", "b"), "judge", answer)
    assert (judged["verdict"]["label"], judged["verdict"]["source"], judged["score"]) == (
        label,
        "model",
        score,
    )


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r1"])
def test_csv_cells_never_start_a_formula(text):
    table = csv_header() + csv_line(result(text, text, conversation=text))
    (row,) = csv.DictReader(io.StringIO(table.removeprefix("\ufeff"), newline=""))
    assert row["conversation"] == row["recorded"] == row["reply"] == "'" + text
