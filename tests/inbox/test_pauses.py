"""A pause strands nothing, and a resume that answers does so once."""

from tests.support.api import error_of, ok, path, unique
from tests.support.model_server import calls, say
from tests.support.waiting import wait_until


def schedule(ana, event, **fields):
    return ana.http.post(path(ana.id, "/schedules"), json={"event": event, "in_seconds": 0, **fields})


def until_held(ana):
    jobs = "SELECT FROM jobs JOIN sessions s ON s.pk = session_pk WHERE s.id = %s AND kind = 'schedule'"
    wait_until(lambda: not ana.stack.sql(f"SELECT EXISTS ({jobs})", [ana.id])[0][0])


def test_a_retry_that_a_pause_stopped_stays_in_the_inbox_until_it_is_answered(ana):
    ana.switch("down")
    ana.until(ana.send("Where is it?"), waiting_for="retry")
    ana.pause()
    ana.switch("down", on=False)
    ana.resume()
    assert ana.kinds() == ["paused_message"]
    ana.patch(ana.id, answer=True)
    ana.resume(answer=True)
    assert ana.history() == ["Where is it?", "Re: Where is it?"] and ana.heard() == ["Re: Where is it?"]


def test_all_that_nobody_answered_is_answered_but_not_what_was_dismissed(ana):
    ana.fail("dismissed")
    ok(ana.change(ana.inbox()[0], dismissed=True))
    ana.fail("failed")
    ana.pause()
    ana.say("one")
    ana.append(ana.id, "a note", role="system")
    ana.say("two")
    ana.resume(answer=True)
    assert ana.heard() == ["Re: one\ntwo", "Re: failed"] and ana.inbox() == []


def test_what_a_person_has_answered_is_not_answered_again(ana):
    ana.pause()
    ana.say("one")
    ana.reply(ana.id, "By hand.")
    ana.resume(answer=True)
    assert ana.heard() == ["By hand."] and ana.session(ana.id)["turn_count"] == 2


def test_an_answer_goes_on_from_the_calls_that_the_pause_cut_off(ana):
    ana.hold("pay A7")
    ana.pause()
    ana.switch("go")
    ana.resume(answer=True)
    assert ana.acts() == ["pay A7"] and ana.heard() == ["Re: pay A7\nhold on"]
    assert [row["message"]["role"] for row in ana.rows(ana.id)] == ["user", "assistant", "tool", "assistant"]


def test_an_answer_that_fails_leaves_the_message_waiting_and_pays_once(ana):
    ana.pause()
    ana.say("pay A7")
    ana.switch("broken")
    ana.resume(answer=True)
    assert [(item["kind"], item["text"]) for item in ana.inbox()] == [("paused_message", "pay A7")]
    failed = ana.listed(f"sessions/{ana.id}/turns")[-1]
    ana.switch("broken", on=False)
    ok(ana.event("Something else is said meanwhile."))
    ana.resume(answer=True)
    assert ana.acts() == ["pay A7"] and ana.heard()[1:] == ["Re: pay A7"] and ana.inbox() == []
    assert error_of(ana.retry(failed), 409)["code"] == "already_answered"


def test_a_model_sees_each_message_once(ana, model):
    ana.agent, text = "front-model", unique("question")
    ana.pause()
    ana.say(text)
    model.on(text, calls(("pay", {"name": "A"})), say("Paid."))
    ana.resume(answer=True)
    assert [each["content"] for each in model.requests_for(text)[0].body["messages"]] == [text]
    assert ana.history() == [text, "Paid."]


def test_the_outcome_of_a_call_that_was_approved_in_a_pause_is_told_on_resuming(ana):
    [approval] = ana.say("refund A7")["approvals"]
    ana.pause()
    ana.wait({"id": ok(ana.decide(approval["id"]))["decision_turn_id"]})
    [item] = ana.inbox()
    assert item["kind"] == "paused_message" and "has not been told" in item["reason"]
    ana.resume(answer=True)
    assert ana.heard()[1:] == ["refund A7 done"] and ana.acts() == ["refund A7"] and ana.inbox() == []


def test_an_event_in_a_pause_waits_for_nobody_and_can_be_answered(ana):
    ana.say("hello")
    ana.pause()
    assert ok(ana.event("It has shipped."))["skipped"] == "paused" and ana.inbox() == []
    ana.resume(answer=True)
    assert ana.heard()[1:] == ["Re: It has shipped."]


def test_a_reminder_waits_for_any_resume_unless_the_customer_writes(ana):
    ana.say("hello")
    ana.pause()
    ok(schedule(ana, "kept"))
    ok(schedule(ana, "dropped", unless_user_writes=True))
    until_held(ana)
    assert ana.session(ana.id)["turn_count"] == 1
    ana.say("back again")
    ana.resume()
    wait_until(lambda: not ana.listed(f"sessions/{ana.id}/schedules"))
    ana.settle()
    assert ana.heard()[1:] == ["Re: kept"] and ana.kinds() == ["paused_message"]
    ana.resume(answer=True)
    assert ana.heard()[2:] == ["Re: back again"]


def test_a_reminder_that_a_pause_cuts_off_fires_again(ana):
    ana.say("hello")
    ok(schedule(ana, "hold on"))
    wait_until((ana.stack.folder / f"holding {ana.id}").exists)
    ana.pause()
    ana.settle()
    ana.switch("go")
    ana.resume(answer=True)
    wait_until(lambda: not ana.listed(f"sessions/{ana.id}/schedules"))
    ana.settle()
    assert ana.heard()[1:] == ["Re: hold on"]


def test_an_answer_needs_a_session_that_is_not_paused(ana):
    ana.pause()
    assert error_of(ana.http.patch(path(ana.id), json={"answer": True}), 409)["code"] == "session_paused"
    assert (
        error_of(ana.http.patch(path(ana.id), json={"answer": True, "paused": True}), 400)["param"]
        == "answer"
    )


def test_only_a_message_brings_back_an_erased_session(ana):
    ok(ana.event("An event can begin a conversation.", agent="front"))
    ok(ana.http.delete(path(ana.id)))
    late = [ana.event("late", agent="front"), schedule(ana, "late")]
    late += [ana.http.patch(path(ana.id), json={"paused": paused}) for paused in (True, False)]
    assert [each.status_code for each in (*late, ana.http.get(path(ana.id)))] == [404] * 5
    with ana.stack.client(Turnlane_Scope=unique()) as other:
        ok(other.patch(path(ana.id), json={"paused": True}))
    ana.say("I am back")
    assert ok(ana.event("welcome"))["output_text"] == "Re: welcome"
