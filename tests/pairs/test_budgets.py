"""A used-up budget, with a real worker, and with each feature that must work in spite of it."""

import threading

import pytest

from tests.replay.installation import conversation, ended, start
from tests.support.api import ok, path
from tests.support.model_server import calls, say

pytestmark = pytest.mark.slow

# Of one of the stand-in's answers.
COST = 0.015


def set_budget(shop, dollars):
    shop.stack.sql("UPDATE tenants SET budget = %s WHERE name = %s", [dollars, shop.tenant])


def held(shop, turn):
    return shop.until(turn, waiting_for="budget")


@pytest.fixture
def waiting(shop):
    """A turn that has used up the budget with its first model call, and has run its tool."""
    set_budget(shop, COST / 2)
    return held(shop, shop.submit(shop.id, shop.order("note", key="size")))


def test_a_backlog_stops_at_the_budget_and_goes_on_when_it_is_raised(shop):
    set_budget(shop, COST * 1.5)
    shop.stack.model.script(say(accepted := threading.Event(), "Noted."))
    turns = [shop.submit(shop.id, f"question {number}") for number in range(5)]
    accepted.set()
    third = held(shop, turns[2])
    assert (third["attempts"], shop.client.budget().spent) == (0, pytest.approx(2 * COST))
    (finding,) = shop.client.sessions.diagnose(shop.id).findings
    assert (finding.code, finding.turn_id, finding.next_attempt_at is None) == ("budget", third["id"], False)

    set_budget(shop, 1)
    assert [shop.wait(turn)["status"] for turn in turns] == ["completed"] * 5


def test_a_turn_that_is_held_halfway_keeps_its_call_and_its_only_attempt(shop, waiting):
    assert (waiting["last_error"], shop.client.budget().spent) == (None, pytest.approx(COST))
    set_budget(shop, None)
    assert (shop.wait(waiting)["output_text"], shop.memory()) == ("noted", {"size": 1})
    assert shop.client.budget().spent == pytest.approx(2 * COST)


def test_an_approved_call_is_made_at_once_and_only_its_reply_waits(shop):
    approval = shop.ask()
    set_budget(shop, COST)
    turn = held(shop, {"id": ok(shop.decide(approval), 200)["decision_turn_id"]})
    assert len(shop.payments()) == 1
    set_budget(shop, 1)
    assert (shop.wait(turn)["output_text"], len(shop.payments())) == (f"refunded {shop.id}", 1)


def test_a_pause_ends_the_wait(shop, waiting):
    shop.patch(shop.id, paused=True)
    assert (shop.wait(waiting)["skipped"], shop.texts(shop.id)[-1]) == ("paused", "noted")


def test_a_persons_reply_does_not_wait_for_the_budget(shop, waiting):
    assert shop.reply(shop.id, "I can help.")["status"] == "completed"
    assert (shop.get(waiting)["skipped"], shop.texts(shop.id)[-2:]) == ("paused", ["noted", "I can help."])
    assert not ok(shop.http.get(path(shop.id)))["paused"]


def test_a_replay_that_is_held_within_a_turn_stops(shop):
    set_budget(shop, COST / 2)
    shop.stack.model.script(calls(("note", {"key": "size"})))
    stopped = ended(shop.http, start(shop.http, conversation("a", "hi", "x"), agent="shop"))
    assert (stopped["stop_reason"], stopped["completed"]) == ("budget_exceeded", 0)
    assert shop.client.budget().spent == pytest.approx(COST)
