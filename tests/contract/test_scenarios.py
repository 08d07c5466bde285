"""Scenarios and stored replays work alike in every engine."""

import pytest

from tests.contract.orders import call, results, runs
from tests.replay import installation
from tests.support.model_server import say
from turnlane.transcripts.comparing.results import outcome

pytestmark = pytest.mark.slow


def run(api, **settings):
    installation.ended(api.http, path := installation.start(api.http, **settings))
    return installation.results(api.http, path)


def test_a_held_call_is_approved_and_gets_its_stand_in(api, server, engine, order):
    server.on(order, call(order, "refund", "wire"), say("It waits."))
    turns = [
        {"user": order, "expect": {"calls": ["refund", "wire"], "approval": "wire"}},
        {"approve": "wire", "expect": {"calls": "wire", "approval": False}},
    ]
    scenario = {"name": "s", "tools": {"refund": f"paid {order}", "wire": f"wired {order}"}, "turns": turns}
    found = run(api, agent=f"careful-{engine}", scenarios=[scenario])
    assert list(map(outcome, found)) == ["passed", "passed"], found
    assert {f"paid {order}", f"wired {order}"} <= set(results(server.requests[-1].messages))
    assert (runs(api, order), runs(api, order, "hold")) == (0, 0)


def test_a_stored_session_with_a_held_call_replays_as_equal(api, server, engine, order):
    server.on(order, *[call(order, "refund", "wire"), say("It waits.")] * 2)
    api.chat(order, order, agent=(agent := f"careful-{engine}"))
    (result,) = run(api, agent=agent, sessions={"agent": agent})
    assert (result["equal"], runs(api, order)) == (True, 1)


def test_a_stand_in_is_not_given_for_a_tool_that_the_agent_lacks(api, server, engine, order):
    server.on(order, call(order, "absent"), say("Done."))
    scenario = {
        "name": "s",
        "tools": {"absent": "It worked."},
        "turns": [{"user": order, "expect": {"says": "done"}}],
    }
    (result,) = run(api, agent=engine, scenarios=[scenario])
    assert outcome(result) == "failed"
