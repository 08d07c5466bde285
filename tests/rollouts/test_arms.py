import pytest

from tests.queue.driver import OWNER, WORKER
from tests.rollouts.driver import NEW, OLD
from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner
from turnlane.features.feedback.rating import rate_turn
from turnlane.features.rollouts.reading import rollout_samples
from turnlane.queue.finish import requeue_turn


def test_a_session_stays_in_its_arm_and_raising_only_adds(site):
    def moved(percent):
        site.roll_out(percent)
        return {n for n in range(30) if site.served(f"s{n}") == NEW}

    few, again, more = moved(20), moved(20), moved(60)
    assert set() < few == again < more < set(range(30))
    site.roll_out(100)
    turn = site.turn(site.run("s0"))
    assert (turn["agent"], turn["served_by"], turn["agent_version"]) == (OLD, NEW, "v2")
    site.submit("theirs", owner=Owner("another"))
    assert site.claim("theirs").agent == OLD


def test_stopping_returns_queued_and_retrying_turns_and_lets_a_running_one_end(site):
    site.roll_out(100)
    for name in ("queued", "backing off", "running", "running", "about to fail"):
        site.submit(name)
    running, backing_off, failing = (site.claim(name) for name in ("running", "backing off", "about to fail"))
    requeue_turn(
        site.db,
        backing_off.session_pk,
        backing_off.fence,
        delay=999,
        waiting_for="retry",
        error={"code": "x"},
    )
    assert site.stop().status == site.stop().status == "stopped"

    requeue_turn(site.db, failing.session_pk, failing.fence, error={"code": "x"})
    claims = [
        site.claim(name, WORKER._replace(agents=[OLD])) for name in ("queued", "backing off", "about to fail")
    ]
    assert [(claim.agent, claim.failures) for claim in claims] == [(OLD, 0)] * 3
    assert site.complete(running, then=WORKER).agent == OLD
    assert site.turn(running.turn_id)["served_by"] == NEW
    assert site.served("later") == OLD


def test_a_candidate_that_no_worker_has_gets_no_more_sessions(site):
    site.roll_out(50)
    site.serve(["v1"])
    with pytest.raises(Conflict, match="No worker has"):
        site.roll_out(60)
    assert site.roll_out(10).percent == 10


def test_a_failing_candidate_is_stopped_once_there_are_enough_turns(site):
    site.roll_out(10, max_failure_rate=0.2)
    site.roll_out(100)
    for _ in range(9):
        site.run("s", "failed")
    assert site.rollout().status == "running"
    site.run("s", "failed")
    stopped = site.rollout()
    assert (stopped.status, stopped.stop_reason) == ("stopped", "max_failure_rate")
    assert (
        stopped.stop_message
        == f"10 of 10 turns of {NEW} failed. That is 100%, and max_failure_rate allows 20%."
    )
    assert site.served("s") == OLD
    again = site.roll_out(100)
    assert (again.status, again.arms[1].turns, again.max_failure_rate) == ("running", 0, 0.2)
    site.stop()
    assert site.roll_out(100).max_failure_rate is None


def test_a_rate_that_may_be_chance_stops_nothing_and_old_good_turns_hide_nothing(site):
    site.roll_out(100, max_failure_rate=0.2)
    for n in range(12):
        site.run("s", "failed" if n % 4 == 3 else "completed")
    assert site.rollout().status == "running"
    site.sql("UPDATE turnlane.arm_totals SET turns = 100000, at = at - interval '1 hour'")
    for _ in range(10):
        site.run("s", "failed")
    assert site.rollout().status == "stopped"


def test_turns_that_keep_being_retried_stop_a_rollout_and_go_back(site):
    site.roll_out(100, max_failure_rate=0.1)
    for n in range(10):
        site.submit(f"s{n}")
        for delay in (0, 0, 999):
            claim = site.claim(f"s{n}")
            requeue_turn(site.db, claim.session_pk, claim.fence, delay=delay, error={"code": "x"})
    site.watch()
    assert "kept being retried" in site.rollout().stop_message
    assert site.claim("s0").agent == OLD


def test_the_arms_are_compared_only_when_there_are_enough_turns(site):
    site.roll_out(0)
    turns = [site.run("a", calls=[("small", 0.25)]) for _ in range(30)]
    site.roll_out(100)
    for _ in range(29):
        site.run("b", calls=[("large", 1.0)])
    assert set(site.rollout().comparison.values()) == {"too_few_to_tell"}
    site.run("b", "failed", calls=[("large", 1.0)])
    for turn, rating in [(0, "up"), (0, "down"), (0, "down"), (1, "up"), (2, "up"), (2, None)]:
        rate_turn(site, OWNER, turns[turn], rating and {"rating": rating, "comment": None})
    site.sql("DELETE FROM turnlane.sessions")

    found = site.rollout()
    control, candidate = found.arms
    assert (control.turns, control.up, control.down, control.cost_per_turn.value) == (30, 1, 1, 0.25)
    assert (candidate.failure_rate.low, candidate.failure_rate.high) == pytest.approx(
        (0.0059, 0.1667), abs=1e-4
    )
    assert [found.comparison[name] for name in ("failure_rate", "cost_per_turn", "down_rate")] == [
        "no_clear_difference",
        "worse",
        "too_few_to_tell",
    ]
    assert sum(sample.arms[1].turns for sample in rollout_samples(site, "default", OLD).data) == 30
