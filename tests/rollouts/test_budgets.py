"""What counts against a budget, and how the queue holds a turn back for it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.queue.driver import OWNER, WORKER
from tests.rollouts.driver import model_call
from turnlane.cli.spending import describe_month
from turnlane.engines.steps.usage import token_counts
from turnlane.features.usage.budgets import resume_within_budget, spent_this_month
from turnlane.queue.cancel import cancel
from turnlane.queue.claim import claim_overdue
from turnlane.queue.finish import requeue_turn
from turnlane.queue.steps import save_steps


def set_budget(site, dollars):
    site.sql("UPDATE turnlane.tenants SET budget = %s", dollars)


def month(site):
    with site.db.connect() as db:
        return spent_this_month(db, OWNER.tenant)


def spend(site, claim, **fields):
    step = replace(model_call(claim), **fields)
    save_steps(site.db, claim, WORKER.worker, [step])
    return step


def hold(site, claim):
    requeue_turn(site.db, claim.session_pk, claim.fence, waiting_for="budget")


def has_work(site):
    overview = site.db.call("worker_overview", worker=WORKER.worker, agents=WORKER.agents, grace=0.0)
    return "resume_within_budget" in overview["due"]


@pytest.fixture
def waiting(site):
    """The id of a turn in the session "s" that has used up the budget, and waits."""
    set_budget(site, 0.25)
    turn_id, claim = site.submit("s"), site.claim("s")
    spend(site, claim)
    hold(site, claim)
    return turn_id


def test_a_tenant_with_no_budget_is_never_checked_and_gets_no_extra_rows(site):
    site.submit("s")
    spend(site, claim := site.claim("s"))
    assert (claim.allowance, site.sql("SELECT FROM turnlane.unfinished_usage")) == (None, [])


def test_a_running_turns_calls_count_at_once_and_only_once(site):
    set_budget(site, 0.5)
    site.submit("a"), site.submit("b")
    claim = site.claim("a")
    first = spend(site, claim)
    save_steps(site.db, claim, WORKER.worker, [first])
    assert (claim.allowance, month(site).spent) == ({"waiting_for": None}, 0.25)
    spend(site, claim)
    assert site.claim("b").allowance == {"waiting_for": "budget"}
    site.finish(claim, calls=[()])
    assert month(site).spent == site.usage()[0]["cost"] == month(site).spent == 0.75


@pytest.mark.parametrize("dollars", [1, None])
def test_a_waiting_turn_is_left_alone_until_the_budget_is_raised(site, waiting, dollars):
    turn, now = site.turn(waiting), datetime.now(UTC)
    first = (now.replace(day=28) + timedelta(days=4)).date().replace(day=1)
    assert (turn["waiting_for"], turn["not_before"]) == ("budget", f"{first}T00:00:00.000000Z")
    resume_within_budget(site)
    assert (has_work(site), site.claim("s"), claim_overdue(site.db, WORKER, grace=0)) == (False, None, None)

    set_budget(site, dollars)
    assert has_work(site)
    resume_within_budget(site)
    assert (has_work(site), site.claim("s").failures) == (False, 0)


def test_last_months_calls_of_a_waiting_turn_never_count_against_this_month(site):
    set_budget(site, 0.25)
    site.submit("s")
    spend(site, claim := site.claim("s"), finished_at=(datetime.now(UTC) - timedelta(days=40)).isoformat())
    assert month(site).spent == 0
    site.finish(claim)
    assert (month(site).spent, site.usage()[0]["cost"]) == (0, 0.25)


def test_a_cancelled_turn_stops_waiting_and_what_it_spent_still_counts(site, waiting):
    site.submit("s", kind="append")
    cancel(site, OWNER, waiting)
    assert (site.claim("s").agent, month(site).spent) == (None, 0.25)


def test_a_model_with_no_price_counts_against_a_budget_as_an_estimate(site):
    set_budget(site, 7)
    site.submit("s")
    spend(site, claim := site.claim("s"), cost=None, usage=token_counts(1_000_000, 100_000))
    assert site.db.call("allowance_of", tenant=OWNER.tenant) == {"waiting_for": "budget"}
    site.finish(claim, calls=[()])
    assert (month(site).spent, month(site).estimated, site.usage()[0]["cost"]) == (7.75, 7.5, 0.25)
    told = describe_month(month(site))
    assert "$7.50 is an estimate" in told and "$5.00 for a million input tokens" in told
    set_budget(site, None)
    assert (month(site).spent, month(site).estimated) == (0.25, 0)
