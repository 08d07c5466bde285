import json
import re

import pytest

from tests.api.test_isolation import CUT_OFF
from tests.support.api import Api, error_of, ok, path, unique
from tests.support.receiver import answer
from tests.support.waiting import wait_until
from turnlane.sdk import Client, Conflict, NotFound, verify_callback


def test_a_failed_turn_is_there_at_once_until_it_is_retried(ana):
    failed = ana.fail("Where is it?")
    [item] = ana.inbox()
    assert (item["turn_id"], item["text"], item["since"]) == (
        failed["id"],
        "Where is it?",
        failed["created_at"],
    )
    assert (
        item["reason"] == failed["error"]["message"] and ok(ana.http.get(f"/v1/inbox/{item['id']}")) == item
    )
    ok(ana.retry(failed))
    assert ana.inbox() == []
    assert error_of(ana.change(item, assignee="Ben"), 404)["code"] == "inbox_item_not_found"


def test_an_item_comes_back_when_its_answer_is_edited_away(ana):
    ana.fail("first")
    second = ana.say("second")
    ana.reply(ana.id, "By hand.")
    assert ana.inbox() == []
    ana.say("second, edited", replaces=second["id"])
    assert [item["text"] for item in ana.inbox()] == ["first"] and "first" not in ana.history()


def test_a_message_whose_retry_is_an_hour_away_is_there_at_once_and_can_be_tried_now(ana):
    ana.switch("down")
    turn = ana.send("Anybody there?")
    [item] = wait_until(ana.inbox)
    assert (item["kind"], item["actions"]) == ("delayed_turn", ["try-now", "reply"])
    assert ana.change(item, assignee=" ").status_code == 400
    ana.switch("down", on=False)
    ok(ana.http.post(f"/v1/turns/{item['turn_id']}/try-now"))
    assert ana.wait(turn)["status"] == "completed" and ana.inbox() == []


def test_a_failed_events_item_quotes_the_event(ana):
    ana.say("Hi")
    ana.switch("broken")
    ok(ana.event("A7 has shipped."))
    assert [item["text"] for item in ana.inbox()] == ["A7 has shipped."]


def test_only_a_staff_approval_waits_for_staff(ana):
    ana.say("close_account A")
    assert ana.inbox() == []
    ana.say("refund A7")
    [item] = ana.inbox()
    assert (item["kind"], json.loads(item["text"])) == ("approval", {"name": "A7"})
    ok(ana.decide(item["approval_id"], decided_by="Ben"))
    assert ana.inbox() == []
    assert "by Ben" in error_of(ana.decide(item["approval_id"], False), 409)["message"]


def test_an_approved_call_whose_turn_is_cancelled_waits_until_it_is_made(ana):
    [approval] = ana.say("refund A7")["approvals"]
    ana.hold("busy")
    ana.cancel({"id": ok(ana.decide(approval["id"]))["decision_turn_id"]})
    [item] = ana.inbox()
    assert (item["kind"], item["actions"]) == ("call_not_made", ["retry", "reply"])
    ana.switch("go")
    ok(ana.retry({"id": item["turn_id"]}))
    assert (ana.inbox(), ana.acts()) == ([], ["refund A7"])


def test_a_call_is_there_once_its_worker_is_gone_and_leaves_with_a_late_result(ana):
    turn, step = ana.say("hello"), unique("step")
    ana.stack.sql(CUT_OFF, {"id": step, "turn": turn["id"], "tool": "pay", "session": ana.id})
    [item] = ana.inbox()
    assert (item["kind"], item["call_id"]) == ("unknown_call", step)
    ok(ana.change(item, assignee="Ben"))
    ana.stack.sql("UPDATE steps SET status = 'completed' WHERE id = %s", [step])
    assert ana.inbox() == []


def test_a_reply_that_was_given_up_waits_until_it_is_resent(ana):
    ana.receiver.default = answer(410)
    ana.say("one")
    ana.cancel(ana.hold("no reply in this callback"))
    assert ana.heard() == []
    [item] = ana.inbox()
    assert (item["kind"], item["text"]) == ("failed_delivery", "Re: one") and "410" in item["reason"]
    ok(ana.change(item, dismissed=True))
    resend = f"/v1/deliveries/{item['delivery_id']}/resend"
    ok(ana.http.post(resend))
    assert ana.heard() == [] and ana.kinds() == ["failed_delivery"]
    ana.receiver.default = answer(204)
    ok(ana.http.post(resend))
    assert ana.heard() == ["Re: one"] and ana.inbox() == []


def test_a_lost_reply_that_is_only_a_file_has_an_item(ana):
    ana.receiver.default = answer(410)
    assert ana.say("attach invoice.txt")["output_text"] is None
    assert ana.heard() == [] and ana.kinds() == ["failed_delivery"]


def test_a_reply_does_not_wait_unseen_for_a_day_of_retries(ana):
    ana.receiver.script(answer(500), answer(500, {"Retry-After": 3600}))
    ana.say("one")
    wait_until(lambda: ana.listed("deliveries")[0]["attempts"])
    assert ana.inbox() == []
    ana.stack.sql("UPDATE deliveries SET failures = 4 WHERE id = %s", [ana.listed("deliveries")[0]["id"]])
    wait_until(ana.inbox)
    ana.say("two")
    assert [item["text"] for item in ana.inbox()] == ["Re: one", "Re: two"]
    ok(ana.http.post(f"/v1/deliveries/{ana.inbox()[0]['delivery_id']}/resend"))
    assert ana.heard() == ["Re: one", "Re: two"] and ana.inbox() == []


def test_dismissing_hides_one_item_and_not_the_customers_next_message(ana):
    ana.pause()
    ana.say("Thanks")
    [item] = ana.inbox()
    assert ok(ana.change(item, dismissed=True))["dismissed"]
    ana.say("One more thing")
    assert [each["text"] for each in ana.inbox()] == ["One more thing"]
    assert [each["text"] for each in ana.inbox(dismissed=True)] == ["Thanks"]
    ok(ana.change(item, dismissed=False))
    assert len(ana.inbox()) == 2


def test_the_longest_wait_comes_first_across_pages_and_filters(ana):
    ana.fail("0")
    ana.pause()
    for text in "123":
        ana.say(text)
    first = ok(ana.http.get("/v1/inbox", params={"limit": 2}))
    ok(ana.change(first["data"][1], assignee="Ben"))

    def texts(**params):
        return "".join(item["text"] for item in ana.inbox(**params))

    assert (texts(), texts(order="desc")) == ("0123", "3210")
    assert texts(after=first["next_cursor"]) == texts(after=first["last_id"]) == "23"
    assert texts(order="desc", after=first["last_id"]) == "0"
    assert (texts(kind="failed_turn"), texts(assignee="Ben"), texts(unassigned=True)) == ("0", "1", "023")
    assert texts(session_id=ana.id, all_scopes=True) == "0123" and texts(session_id="other") == ""
    assert "handover" in error_of(ana.http.get("/v1/inbox", params={"kind": "hand_over"}), 400)["message"]
    assert error_of(ana.http.get("/v1/inbox", params={"after": "inb_0"}), 400)["param"] == "after"
    metrics = ana.stack.http.get("/metrics").text
    assert float(re.search(r"^turnlane_inbox_oldest_seconds (.+)$", metrics, re.MULTILINE)[1]) > 0


def test_another_system_is_told_once_of_each_item_and_forgets_deleted_text(ana):
    receiver, secret = ana.stack.stand_ins["inbox"].receiver, ana.stack.env["TURNLANE_WEBHOOK_SECRET"]
    ana.run(ana.id, "human needed", agent="front-watched")
    ana.run(ana.id, "my card is 4111")

    def told():
        return [each for each in receiver.accepted(ana.id) if each.path.endswith("/inbox")]

    ok(ana.change(ana.inbox()[0], assignee="Ben"))
    wait_until(lambda: len(told()) == 2)
    callbacks = [verify_callback(each.body, each.headers, secret) for each in told()]
    assert [(each.type, each.data["id"]) for each in callbacks] == [
        ("inbox.opened", i["id"]) for i in ana.inbox()
    ]
    assert callbacks[1].data["text"] == "my card is 4111"
    ok(ana.http.delete(path(ana.id, f"/messages/{ana.rows(ana.id)[-1]['id']}")))
    delivery = ana.http.get(f"/v1/deliveries/{callbacks[1].id}")
    assert "4111" not in delivery.text and (ok(delivery)["session_id"], ok(delivery)["turn_id"]) == (
        ana.id,
        None,
    )
    assert sum(each["type"] == "inbox.opened" for each in ana.listed("deliveries")) == 2


def test_the_client_lists_all_scopes_of_its_own_tenant_and_two_people_cannot_take_one_item(ana):
    ana.fail("of another tenant")
    key = ana.stack.new_key(unique("tenant"))
    with ana.stack.client(key, Turnlane_Scope="bo") as http, Client(ana.stack.url, key) as client:
        Api(ana.stack, http).run(ana.id, "human help", agent="front")
        assert list(client.inbox.list()) == []
        [item] = client.inbox.list(all_scopes=True)
        assert client.inbox.assign(item, "Ben", unless_assigned=True).assignee == "Ben"
        with pytest.raises(Conflict, match="Ben has"):
            client.inbox.assign(item, "Cy", unless_assigned=True)
        assert client.inbox.dismiss(item).dismissed and client.inbox.get(item).assignee == "Ben"
        client.scoped("bo").sessions.resume(ana.id, answer=True)
        with pytest.raises(NotFound):
            client.inbox.get(item)


@pytest.mark.slow
def test_the_command_lists_assigns_and_dismisses(ana):
    ana.say("human \x1b[2Jwipes the screen")
    [item] = ana.inbox()

    def run(*arguments):
        return ana.stack.cli("inbox", *arguments, check=True).stdout

    run("assign", item["id"], "Ben")
    shown = run("--scope", item["scope"])
    assert re.search(rf"{item['id']} +\d+ s +handover .* Ben +\[2Jwipes", shown) and "\x1b" not in shown
    run("dismiss", item["id"])
    assert json.loads(run("--scope", item["scope"], "--json")) == []
