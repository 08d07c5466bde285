from types import SimpleNamespace

from bench.apps.engine import reply_to
from bench.comparing import alternate
from bench.report import report, verdict
from bench.results import Results, Target
from bench.workloads import latency


def runs(*values):
    return [{"n": value} for value in values]


def rounds(*pairs):
    return {"dbos": [runs(*pair) for pair in pairs]}


def test_a_ratio_is_taken_round_by_round_so_that_drift_cancels():
    samples = rounds((30, 20), (300, 200), (3, 2))
    assert verdict(Target("n", "at least", 1.4, "dbos"), samples)[2:] == ("1.50x (1.50 to 1.50)", "met")
    assert verdict(Target("n", "at least", 3, "dbos"), samples)[3] == "**missed**"
    assert verdict(Target("n", "at least", 1, "aegra"), samples)[3] == "not measured"


def test_a_lead_that_could_be_chance_is_no_lead():
    # The logarithms are ln 2 times 2 and -1, and Student's t for 20 rounds is 2.093.
    samples = rounds(*[(4, 1), (1, 2)] * 10)
    assert verdict(Target("n", "at least", 1.2, "dbos"), samples)[2:] == (
        "1.41x (0.86 to 2.33)",
        "**missed**",
    )


def test_one_bad_run_misses_a_target_of_none():
    assert verdict(Target("n", "at most", 0), {None: runs(0, 1, 0)})[3] == "**missed**"


def test_a_system_that_forgets_its_history_fails_and_other_results_are_kept():
    async def forgetful_turn(connection, session, text):
        return reply_to(0, text)

    forgetful = SimpleNamespace(
        turn=forgetful_turn, processes={}, connect=lambda: SimpleNamespace(close=lambda: None)
    )
    results = Results()
    results.take("latency", "floor", alternate, latency, (forgetful, forgetful), 2, True)
    results.take("latency", None, lambda: {"p50 ms": 7})

    text = report({"latency": latency}, results, quick=False)
    assert "- latency, floor: `WrongReply: expected '2 " in text
    assert "| p50 ms | 7 |" in text
