from datetime import UTC, datetime, timedelta

import pytest

from tests.queue.driver import OWNER, WORKER
from tests.rollouts.driver import NEW, OLD, model_call
from turnlane.core.errors import InvalidRequest, Overloaded
from turnlane.core.ids import Owner
from turnlane.features.usage.types import GROUPS
from turnlane.queue.cancel import cancel
from turnlane.queue.steps import save_steps


def test_every_grouping_has_the_same_totals_and_they_outlive_their_sessions(site):
    site.run("a", calls=[("small", 0.25), ("large", 1.0)])
    site.run("b", "failed", [("own", None)], agent=NEW, owner=Owner("default", "shop"))
    site.run("a")
    site.run("a", kind="append")
    site.sql("DELETE FROM turnlane.sessions")
    for groups in [(), *((name,) for name in GROUPS), GROUPS]:
        rows = site.usage(*groups)
        sums = [
            sum(row[name] or 0 for row in rows) for name in ("turns", "input_tokens", "output_tokens", "cost")
        ]
        assert sums == [3, 30, 15, 1.25], groups
    assert [
        (row["agent"], row["version"], row["model"], row["turns"], row["cost"])
        for row in site.usage("agent", "version", "model")
    ] == [
        (OLD, "v1", None, 1, 0),
        (OLD, "v1", "large", 1, 1.0),
        (OLD, "v1", "small", 0, 0.25),
        (NEW, "v2", "own", 1, None),
    ]
    assert site.usage(owner=Owner("default", "shop"))[0]["turns"] == 1
    assert site.usage(owner=Owner("another"))[0]["turns"] == 0


def test_usage_is_read_by_period_and_by_the_page(site):
    now, hours = datetime.now(UTC), timedelta(hours=2)
    for scope in ("", "b", "c"):
        site.run(f"s{scope}", owner=Owner("default", scope))
    assert site.usage(since=now, until=now + hours)[0]["turns"] == 3
    assert site.usage("day", since=now + hours) == site.usage("day", until=now - hours) == []
    first = site.usage("scope", "model", limit=2)
    assert [row["scope"] for row in first + site.usage("scope", "model", after=first[-1]["id"])] == [
        "",
        "b",
        "c",
    ]
    with pytest.raises(InvalidRequest):
        site.usage("day", after=first[-1]["id"])


def test_a_call_that_ends_after_its_turn_was_cancelled_counts_once(site):
    turn_id, claim = site.submit("s"), site.claim("s")
    early, late = model_call(claim), model_call(claim)
    save_steps(site.db, claim, WORKER.worker, [early])
    cancel(site, OWNER, turn_id)
    for _ in range(2):
        save_steps(site.db, claim, WORKER.worker, [early, late])
    assert [(row["turns"], row["model_calls"], row["cost"]) for row in site.usage()] == [(1, 2, 0.5)]


def test_past_its_budget_a_tenant_starts_no_new_reply(site):
    site.sql("UPDATE turnlane.tenants SET budget = 0.5")
    first = site.run("s", calls=[()], idempotency_key="first")
    site.usage()  # One call is in the totals, and the next still in the log.
    site.run("s", calls=[()])
    with pytest.raises(Overloaded) as refused:
        site.submit("new")
    assert refused.value.code == "budget_exceeded"
    assert site.sql("SELECT 1 FROM turnlane.sessions WHERE id = 'new'") == []

    assert site.submit("s", idempotency_key="first") == first
    site.submit("s", kind="append")
    site.submit("theirs", owner=Owner("another"))
    site.usage()
    site.sql("UPDATE turnlane.usage_totals SET at = at - interval '40 days'")
    site.submit("next month")
