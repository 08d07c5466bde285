import pytest

from tests.support.api import ok, path, unique
from tests.support.model_server import calls, say
from tests.support.waiting import wait_until
from turnlane.sdk import AgentHarness, TurnFailed


def test_the_reply_goes_out_then_a_person_takes_over_and_hands_back(ana):
    turn = ana.say("human wants a manager")
    assert turn["handover"] == {"reason": "wants a manager"} and ana.session(ana.id)["paused"]
    [item] = ana.inbox()
    assert (item["kind"], item["reason"], item["text"]) == (
        "handover",
        "wants a manager",
        "human wants a manager",
    )
    assert ana.heard() == ["Re: human wants a manager"] and ana.findings() == ["handover"]

    ok(ana.change(item, assignee="Ben"))
    ana.reply(ana.id, "Ben here.")
    assert ana.inbox() == []
    assert ana.say("Thanks. And the lid?")["skipped"] == "paused"
    assert [(item["kind"], item["assignee"]) for item in ana.inbox()] == [("paused_message", "Ben")]

    ana.resume(answer=True)
    assert ana.heard()[1:] == ["Ben here.", "Re: Thanks. And the lid?"] and ana.inbox() == []
    assert ana.history().count("Thanks. And the lid?") == 1
    ana.pause()
    ana.say("Again")
    assert [(item["kind"], item["assignee"]) for item in ana.inbox()] == [("paused_message", None)]


def test_a_tool_that_hands_over_does_not_silence_its_turn_but_does_the_next(ana):
    first = ana.hold("call_colleague angry")
    second = ana.send("Hello?")
    assert not ana.session(ana.id)["paused"] and ana.inbox() == []
    ana.switch("go")
    assert ana.wait(second)["skipped"] == "paused" and ana.get(first)["output_text"]
    assert sorted(ana.kinds()) == ["handover", "paused_message"]


def test_a_model_gets_the_tool_and_may_say_nothing_after_it(ana, model):
    ana.agent, text = "front-model", unique("person")
    model.on(text, calls(("hand_over", {"reason": "asked for a person"})), say(""))
    turn = ana.say(text)
    assert (turn["status"], turn["attempts"]) == ("completed", 1)
    assert [item["reason"] for item in ana.inbox()] == ["asked for a person"]


def test_a_tools_handover_stands_if_its_turn_is_cancelled_and_the_turns_own_does_not(ana):
    ana.fail("human never committed")
    assert ana.kinds() == ["failed_turn"] and not ana.session(ana.id)["paused"]
    ana.cancel(ana.hold("call_colleague angry"))
    assert ana.kinds() == ["failed_turn", "handover"] and ana.session(ana.id)["paused"]


def test_a_retry_that_says_goodbye_hands_over_again(ana):
    failed = ana.fail("call_colleague angry")
    ana.resume()
    assert ok(ana.retry(failed))["handover"] == {"reason": "angry"}
    assert ana.kinds() == ["handover"]


def test_a_handover_outlives_a_fallback(ana):
    ana.agent = "front-frail"
    turn = ana.say("help")
    assert (turn["served_by"], turn["output_text"], ana.kinds()) == ("front", "Re: help", ["handover"])


def test_a_browser_is_not_shown_the_reason_and_deleting_the_message_erases_it(ana):
    turn = ana.say("call_colleague rude")
    token = ok(ana.http.post(path(ana.id, "/tokens"), json={}))["token"]
    with ana.stack.client(token) as page:
        assert "handover" not in ok(page.get(f"/v1/turns/{turn['id']}"))
        assert page.get("/v1/inbox").status_code == 403
    ok(ana.http.delete(path(ana.id, f"/messages/{ana.rows(ana.id)[0]['id']}")))
    assert [(item["reason"], item["text"]) for item in ana.inbox()] == [("", None)]


def test_a_replay_shows_the_handover_and_leaves_nobody_waiting(ana):
    said = [{"role": "user", "content": "human now"}, {"role": "assistant", "content": "No."}]
    body = {"agent": "front", "conversations": [{"messages": [*said, {"role": "user", "content": "more"}]}]}
    url = f"/v1/replays/{ok(ana.http.post('/v1/replays', json=body))['id']}"
    wait_until(lambda: ok(ana.http.get(url))["status"] == "completed")
    assert "Re: more" in ana.http.get(f"{url}/results").text and ana.inbox() == []


def test_a_model_is_told_that_nobody_can_take_a_conversation_that_is_not_stored(ana, model):
    text = unique("person")
    model.on(text, calls(("hand_over", {"reason": "angry"})), say("Please call us."))
    body = {"model": "front-model", "messages": [{"role": "user", "content": text}]}
    ok(ana.http.post("/v1/chat/completions", json=body))
    *_, last = (each for each in model.requests if text in str(each.body))
    assert "no member of staff can take it over" in last.body["messages"][-1]["content"]


def test_the_harness_hands_over_too():
    def reply(turn):
        if turn.text != "hi":
            turn.hand_over(turn.text)
        return f"{len(turn.history)} before"

    harness = AgentHarness(reply, follow_up={"after_seconds": 1, "event": "Still there?"})
    assert (harness.chat("a", "a person"), harness.handover("a")) == ("0 before", "a person")
    assert (harness.chat("a", "hi"), harness.schedules()) == ("", [])
    harness.resume("a")
    assert (harness.chat("a", "hi"), harness.handover("a")) == ("3 before", None)
    with pytest.raises(TurnFailed, match="needs a reason"):
        harness.chat("a", " ")
