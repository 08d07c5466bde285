from importlib.resources import files

import pytest

from tests.chaos.faults import kinds
from tests.chaos.run import run_chaos
from turnlane.db.revision import SCHEMA

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report():
    return run_chaos(turns=1500, faults=len(kinds()), seed=1)


@pytest.mark.timeout(600)
def test_every_promise_holds_through_every_kind_of_fault(report):
    assert report.problems == []
    assert set(report.faults) == set(kinds())
    assert all(report.counts.values()), report.counts


@pytest.mark.timeout(600)
def test_no_decision_or_schedule_runs_twice_or_is_lost(report):
    assert [problem for problem in report.problems if problem[0] == "approval or schedule"] == []
    for outcome in ("approvals_given", "approvals_denied_or_expired", "reminders_sent", "reminders_dropped"):
        assert report.counts[outcome], report.counts


def test_the_checker_fails_when_the_fence_guard_is_removed():
    source = (files("turnlane.queue") / "finish.sql").read_text()
    guard = source[: source.index("END $$;")] + "END $$;"
    unguarded = guard.replace(" AND fence = p_fence", "")
    assert unguarded != guard
    unguarded = unguarded.replace("CREATE", "CREATE OR REPLACE")

    report = run_chaos(
        turns=800, faults=0, seed=1, sabotage=f"SET search_path = {SCHEMA}, turnlane; {unguarded}"
    )
    assert "stored though cancelled" in {kind for kind, _ in report.problems}
