"""Approvals, through the routes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api, error_of, ok, path
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.features.approvals.types import WAITING
from turnlane.sdk import Client, Conflict


def test_a_held_call_runs_once_after_approval_and_is_told_by_the_same_callback(desk):
    with Receiver() as receiver:
        asking = desk.do(desk.call(amount=250), callback_url=receiver.url, metadata={"phone": "1"})
        (approval,) = asking["approvals"]
        assert json.loads(asking["output_text"]) == [WAITING["staff"]]
        assert (approval["status"], approval["by"], approval["turn_id"]) == ("pending", "staff", asking["id"])
        assert approval["arguments"] == {"order": desk.id, "amount": 250}
        assert desk.chat(desk.id, "any news?") == "message: any news?"
        assert desk.payments() == []

        turn = desk.outcome(approval, decided_by="ana")
        wait_until(lambda: len(receiver.accepted()) == 2)
    assert (turn["trigger"], turn["output_text"]) == ("approval", f"approved: refunded {desk.id}")
    assert desk.payments() == [f"{desk.id} 250"]
    first, second = (callback.turn for callback in receiver.accepted())
    assert (first["approvals"], second["id"], second["metadata"]) == ([approval], turn["id"], {"phone": "1"})
    (decided,) = desk.approvals(session_id=desk.id)
    assert (decided["decided_by"], decided["decided_with"]) == ("ana", "environment")


def test_a_call_that_the_condition_lets_by_runs_at_once(desk):
    assert desk.do(desk.call(amount=5))["approvals"] == []
    assert desk.payments() == [f"{desk.id} 5"]


def test_a_denial_runs_nothing_and_cannot_be_changed(desk):
    approval = desk.ask()
    turn = desk.outcome(approval, False, reason="too late")
    assert turn["output_text"] == "denied: too late"
    assert ok(desk.decide(approval, False), 200)["decision_turn_id"] == turn["id"]
    assert error_of(desk.decide(approval, True), 409)["code"] == "already_decided"
    assert (len(desk.turns()), desk.payments()) == (2, [])


def test_racing_decisions_queue_one_turn(desk):
    approval = desk.ask()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: desk.decide(approval, bool(n % 2)), range(8)))
    assert sorted(answer.status_code for answer in answers) == [200] * 4 + [409] * 4
    _, turn = desk.turns()
    assert len(desk.payments()) <= 1 and desk.wait(turn)["status"] == "completed"


def test_the_same_call_has_one_approval_until_the_agent_has_been_told(desk):
    approval = desk.ask()
    assert desk.ask()["id"] == approval["id"]
    impatient, go_on = desk.begin(..., desk.call())
    decided = ok(desk.decide(approval))
    go_on()
    assert [each["id"] for each in desk.wait(impatient)["approvals"]] == [approval["id"]]
    desk.wait({"id": decided["decision_turn_id"]})
    assert (len(desk.approvals()), len(desk.payments())) == (1, 1)
    assert desk.ask()["id"] != approval["id"]


def test_an_expiry_queues_one_turn(desk):
    approval = desk.ask("book", agent="hasty")
    (expired,) = wait_until(lambda: desk.approvals(status="expired"))
    assert desk.wait({"id": expired["decision_turn_id"]})["output_text"] == "expired: None"
    assert error_of(desk.decide(approval), 409)["code"] == "already_decided"
    assert (len(desk.turns()), desk.payments()) == (2, [])


def test_a_decision_after_the_expiry_is_too_late_before_any_worker_has_noticed(desk):
    approval = desk.ask()
    desk.stack.sql("UPDATE approvals SET expires_at = now() WHERE id = %s", [approval["id"]])
    assert "expired" in error_of(desk.decide(approval), 409)["message"]
    assert desk.wait(desk.turns()[1])["output_text"] == "expired: None"


def test_the_user_decides_their_own_and_the_turn_ends_at_the_call(desk):
    staffs = desk.ask()
    turn = desk.do(desk.call("book"), ["set", "reached", True])
    (own,) = turn["approvals"]
    assert (turn["status"], turn["output_text"], desk.memory()) == ("completed", own["prompt"], {})
    with desk.browser() as page, desk.browser("another") as stranger:
        assert [each["id"] for each in ok(page.get("/v1/approvals"))["data"]] == [own["id"]]
        assert ok(page.get(f"/v1/turns/{staffs['turn_id']}"))["approvals"] == []
        for browser, approval in ((page, staffs), (stranger, own)):
            assert desk.decide(approval, http=browser).status_code == 404
            assert browser.get(f"/v1/approvals/{approval['id']}").status_code == 404
        assert desk.decide(own, http=page, decided_by="the boss").status_code == 400
        seen = Api(desk.stack, page).wait({"id": ok(desk.decide(own, http=page))["decision_turn_id"]})
    assert (seen["input"], seen["output_text"]) == ([], f"approved: booked {desk.id}")
    assert desk.approvals(status="approved")[0]["decided_by"] == "user"


def test_streams_send_each_approval_once_and_a_browser_only_the_users(desk):
    turn = desk.do(desk.call(), desk.call("book"))
    with desk.events(turn) as stream:
        events = list(stream)
    kinds = ["tool_call", "tool_result", "tool_call", "delta", "approval", "approval", "done"]
    assert [event.kind for event in events] == kinds
    assert {event.data["tool_call_id"] for event in events[4:6]} == {
        events[0].data["id"],
        events[2].data["id"],
    }
    with desk.events(turn, after=events[4].id) as rest:
        assert list(rest) == events[5:]
    with desk.browser() as page, Api(desk.stack, page).events(turn) as stream:
        assert [event.data["tool"] for event in stream if event.kind == "approval"] == ["book"]
    first = next(event for event in desk.client.sessions.stream(desk.id) if event.approval)
    assert first.approval.id == events[4].data["id"]


def test_other_scopes_and_tenants_cannot_reach_an_approval(desk):
    approval = desk.ask()
    with desk.stack.client(desk.stack.new_key(desk.id), Turnlane_Scope=desk.scope) as other:
        assert ok(other.get("/v1/approvals", params={"all_scopes": True}))["data"] == []
        assert desk.decide(approval, http=other).status_code == 404
    assert desk.decide(approval, http=desk.stack.http).status_code == 404
    with Client(desk.stack.url, desk.stack.key) as inbox:
        (found,) = inbox.approvals.list(all_scopes=True, session_id=desk.id, status="pending")
        assert inbox.approvals.decide(found, False).status == inbox.approvals.get(found).status == "denied"
        with pytest.raises(Conflict):
            inbox.approvals.decide(found, True)


def test_a_failed_decision_turn_is_retried_without_a_second_payment(desk):
    failed = desk.outcome(desk.ask(), reason="fail")
    desk.chat(desk.id, "hello?")
    again = ok(desk.http.post(f"/v1/turns/{failed['id']}/retry", params={"wait": 30}))
    assert (failed["status"], again["trigger"]) == ("failed", "approval")
    assert (again["output_text"], len(desk.payments())) == (f"approved: refunded {desk.id}", 1)


def test_a_turn_that_fails_or_is_interrupted_keeps_its_approval_and_a_retry_makes_none(desk):
    failed = desk.do(desk.call(), ["fail"])
    desk.outcome(failed["approvals"][0])
    assert ok(desk.http.post(f"/v1/turns/{failed['id']}/retry", params={"wait": 30}))["approvals"] == []

    cut, _ = desk.begin(desk.call(amount=900), ...)
    desk.chat(desk.id, "wait", on_busy="interrupt")
    assert desk.get(cut)["approvals"] == desk.approvals(status="pending") != []


@pytest.mark.parametrize("on_busy", ["merge", "interrupt"])
def test_no_message_swallows_a_decision_or_an_event(desk, on_busy):
    approval = desk.ask()
    _, go_on = desk.begin(...)
    desk.submit(desk.id, "one", on_busy="merge")
    ok(desk.decide(approval))
    desk.submit(desk.id, "two", on_busy=on_busy)
    desk.client.send_event(desk.id, "shipped")
    last = desk.submit(desk.id, "three", on_busy=on_busy)
    go_on()
    desk.wait(last)
    paid = f"approved: refunded {desk.id}"
    replies = ["message: one", paid, "message: two", "event: shipped", "message: three"]
    assert [turn["output_text"] for turn in desk.turns()[2:]] == replies


@pytest.mark.parametrize("pause_first", [True, False])
def test_in_a_paused_session_the_call_is_made_and_nothing_is_said(desk, pause_first):
    approval = desk.ask()
    desk.begin(...)
    desk.patch(desk.id, paused=pause_first)
    decided = ok(desk.decide(approval))
    desk.patch(desk.id, paused=True)
    turn = desk.wait({"id": decided["decision_turn_id"]})
    assert (turn["skipped"], turn["output_text"], len(desk.payments())) == ("paused", None, 1)
    assert desk.texts(desk.id)[-1] == f"refunded {desk.id}"


def test_after_a_handoff_the_agent_that_asked_makes_the_call(desk):
    approval = desk.ask()
    desk.chat(desk.id, "hi", agent="toolless", handoff=True)
    turn = desk.outcome(approval)
    assert (turn["agent"], len(desk.payments()), desk.session(desk.id)["agent"]) == ("desk", 1, "toolless")


def test_the_agent_is_told_when_the_tool_is_gone(desk):
    approval = desk.ask()
    desk.chat(desk.id, "hi", agent="toolless", handoff=True)
    desk.stack.sql("UPDATE approvals SET agent = 'removed' WHERE id = %s", [approval["id"]])
    assert desk.outcome(approval)["output_text"].startswith('approved: Error: there is no tool "refund"')


def test_a_fork_has_no_approvals_and_erasing_takes_them(desk):
    approval = desk.ask()
    fork = desk.client.sessions.fork(desk.id)
    assert desk.approvals(session_id=fork.id) == []
    ok(desk.http.delete(path(desk.id)))
    assert desk.decide(approval).status_code == 404


def test_replacing_the_asking_turn_withdraws_its_approval(desk):
    approval = desk.ask()
    (new,) = desk.run(desk.id, None, replaces=approval["turn_id"])["approvals"]
    assert error_of(desk.decide(approval), 409)["code"] == "already_decided"
    decided = desk.outcome(new)

    again = desk.run(desk.id, None, replaces=decided["id"])
    assert (again["trigger"], again["output_text"]) == ("approval", decided["output_text"])
    from_the_start = desk.run(desk.id, None, replaces=new["turn_id"])
    assert json.loads(from_the_start["output_text"]) == [f"refunded {desk.id}"]
    assert (from_the_start["approvals"], len(desk.payments())) == ([], 1)


def test_replacing_waits_for_a_queued_decision(desk):
    approval = desk.ask()
    running, go_on = desk.begin(...)
    ok(desk.decide(approval))
    assert error_of(desk.post(desk.id, "edited", replaces=running["id"]), 409)["code"] == "session_busy"
    go_on()


def test_regenerating_the_retry_of_a_decision_pays_nothing_more(desk):
    failed = desk.outcome(desk.ask(), reason="fail")
    desk.chat(desk.id, "hello?")
    retried = ok(desk.http.post(f"/v1/turns/{failed['id']}/retry", params={"wait": 30}))
    again = desk.run(desk.id, None, replaces=retried["id"])
    assert (again["output"][1]["content"], len(desk.payments())) == (f"refunded {desk.id}", 1)
