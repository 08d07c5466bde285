"""Approvals that are pending, decided or about to expire."""

from tests.support.api import ok
from tests.support.waiting import wait_until
from tests.upgrade.agents import refunds
from tests.upgrade.site import Stage, not_in


def _ask(api, order, agent="asking"):
    """In a session that is named after the order. Returns the approval's path."""
    [approval] = api.run(order, order, agent=agent)["approvals"]
    return f"/v1/approvals/{approval['id']}"


def _approve(api, approval):
    return {"id": ok(api.http.post(f"{approval}/decision", json={"approve": True}))["decision_turn_id"]}


@not_in("0.1.0")
def a_pending_approval_is_not_asked_twice_and_can_be_decided(site):
    api = site.api
    approval = _ask(api, "P-1")

    yield Stage.NEW
    assert (_ask(api, "P-1"), refunds(site.stack, "P-1")) == (approval, 0)
    assert api.wait(_approve(api, approval))["output_text"] == "refunded P-1"
    assert refunds(site.stack, "P-1") == 1


@not_in("0.1.0")
def the_queued_turn_of_a_decision_runs_its_tool_even_in_a_paused_session(site):
    api = site.api
    approvals = [_ask(api, order) for order in ("D-1", "D-2")]

    yield Stage.NO_WORKER
    api.patch("D-2", paused=True)
    answered, paused = (_approve(api, approval) for approval in approvals)

    yield Stage.NEW
    assert (api.wait(answered)["output_text"], api.wait(paused)["skipped"]) == ("refunded D-1", "paused")
    assert [refunds(site.stack, order) for order in ("D-1", "D-2")] == [1, 1]


@not_in("0.1.0")
def an_approval_expires_at_its_time(site):
    yield Stage.LAST_MOMENT
    api = site.api
    approval = _ask(api, "E-1", "impatient")

    yield Stage.MIGRATED
    assert ok(api.http.get(approval))["decision_turn_id"] is None

    yield Stage.NEW
    turn = api.wait({"id": wait_until(lambda: ok(api.http.get(approval))["decision_turn_id"])})
    assert (turn["output_text"], refunds(site.stack, "E-1")) == ("expired", 0)
    assert turn["created_at"] >= ok(api.http.get(approval))["expires_at"]
