from types import SimpleNamespace

from bench.apps.engine import reply_to
from bench.report import report, verdict
from bench.results import Results, Target
from bench.workloads import latency


def runs(*values):
    return [{"n": value} for value in values]


def test_a_ratio_is_of_medians_and_needs_both_systems():
    samples = {"turnlane": runs(10, 30, 900), "dbos": runs(20)}
    assert verdict(Target("n", "at least", 1.5, "dbos"), samples)[2:] == ("1.50x", "met")
    assert verdict(Target("n", "at least", 3, "dbos"), samples)[3] == "**missed**"
    assert verdict(Target("n", "at least", 1, "aegra"), samples)[3] == "not measured"


def test_one_bad_run_misses_a_target_of_none():
    assert verdict(Target("n", "at most", 0), {"turnlane": runs(0, 1, 0)})[3] == "**missed**"


def test_a_system_that_forgets_its_history_fails_and_other_results_are_kept():
    async def forgetful_turn(connection, session, text):
        return reply_to(0, text)

    forgetful = SimpleNamespace(turn=forgetful_turn, connect=lambda: SimpleNamespace(close=lambda: None))
    results = Results()
    results.take("latency", "floor", latency.measure, forgetful, True)
    results.take("latency", "turnlane", lambda: {"p50 ms": 7})

    text = report({"latency": latency}, results, quick=False)
    assert "- latency, floor: `WrongReply: expected '2 " in text
    assert "| p50 ms | 7 |" in text
