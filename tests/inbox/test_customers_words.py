"""What a customer wrote in a turn that failed or is waiting can be found, and is answered once."""

import pytest

from tests.support.api import error_of, ok, path
from tests.support.waiting import wait_until


def exported(ana):
    [conversation] = ana.listed("export", session_id=ana.id)
    return [each["content"] for each in conversation["messages"]]


def found(ana, words):
    return [match for session in ana.listed("sessions", q=words) for match in session["matches"]]


def test_a_persons_reply_brings_the_failed_questions_into_the_history(ana):
    first = ana.fail("first")
    ana.say("second")
    ana.fail("third")
    assert exported(ana) == ["first", "second", "Re: second", "third"]
    ana.reply(ana.id, "By hand.")
    ana.reply(ana.id, "And more.")
    assert (
        ana.history() == exported(ana) == ["second", "Re: second", "first", "third", "By hand.", "And more."]
    )
    assert error_of(ana.retry(first), 409)["code"] == "already_answered" and ana.inbox() == []
    ok(ana.http.delete(path(ana.id, f"/messages/{ana.rows(ana.id)[2]['id']}")))
    assert "first" not in exported(ana) and ana.get(first)["input"][0]["content"] == ""


def test_a_question_that_was_stored_with_its_calls_or_retried_is_not_stored_again(ana):
    ok(ana.retry(ana.fail("retried")))
    ana.fail("pay A7")
    ana.reply(ana.id, "By hand.")
    assert ana.history() == ["retried", "Re: retried", "pay A7", "By hand."]


def test_a_persons_reply_ends_the_wait_for_a_retry_and_is_the_only_answer(ana):
    ana.switch("down")
    waiting = ana.until(ana.send("one"), waiting_for="retry")
    ana.send("two")
    assert exported(ana) == ["one", "two"]
    ana.reply(ana.id, "By hand.")
    assert ana.history() == ["one", "two", "By hand."] and ana.heard() == ["By hand."]
    assert ana.get(waiting)["skipped"] == "answered" and ana.inbox() == []


def test_an_attempt_that_fails_after_a_person_has_replied_is_not_tried_again(ana):
    ana.switch("down")
    turn = ana.hold("one")
    body = {"messages": [{"role": "assistant", "content": "By hand."}], "as_reply": True}
    reply = ok(ana.http.post(path(ana.id, "/messages"), json=body))
    ana.switch("go")
    ana.wait(reply)
    assert ana.get(turn)["skipped"] == "answered" and ana.heard() == ["By hand."]


def test_a_reply_that_was_withdrawn_is_neither_shown_nor_offered_for_a_retry(ana):
    ana.hold("one")
    body = {"messages": [{"role": "assistant", "content": "Wrong customer."}], "as_reply": True}
    withdrawn = ana.cancel(ok(ana.http.post(path(ana.id, "/messages"), json=body)))
    ana.switch("go")
    ana.settle()
    assert ana.heard() == ["Re: one\nhold on"] and ana.findings() == ["answered"]
    with ana.stack.client(ok(ana.http.post(path(ana.id, "/tokens"), json={}))["token"]) as page:
        for route in (f"/v1/turns/{withdrawn['id']}", f"/v1/ai-sdk/chat/{ana.id}/messages"):
            assert "Wrong" not in str(ok(page.get(route)))


def test_importing_a_sessions_own_export_does_not_store_its_failed_question(ana):
    ana.say("one")
    ana.fail("two")
    export = {"conversations": ana.listed("export")}
    for later in ("three", "four"):
        result = ok(ana.http.post("/v1/import", json=export))
        assert [each["outcome"] for each in result["data"]] == ["unchanged"]
        ana.say(later)


def test_an_item_quotes_the_customer_when_its_turn_goes_on_from_the_history(ana):
    failed = ana.fail("pay A7")
    ana.switch("broken")
    assert ok(ana.retry(failed))["input"] == []
    assert [(item["kind"], item["text"]) for item in ana.inbox()] == [("failed_turn", "pay A7")]
    ana.switch("broken", on=False)
    ana.reply(ana.id, "By hand.")
    ana.pause()
    ana.say("human please")
    ana.resume(answer=True)
    assert [(item["kind"], item["text"]) for item in ana.inbox()] == [("handover", "human please")]


@pytest.mark.slow
def test_search_finds_failed_and_waiting_words_once_and_forgets_withdrawn_ones(ana):
    failed = ana.fail("a samovar")
    ana.switch("down")
    waiting = ana.send("a teapot")
    [match] = wait_until(lambda: found(ana, "samovar"))
    assert (match["turn_id"], match["role"], match["text"]) == (failed["id"], "user", "a samovar")
    wait_until(lambda: found(ana, "teapot"))
    ana.cancel(waiting)
    ana.reply(ana.id, "In copper.")
    wait_until(lambda: found(ana, "copper") and not found(ana, "teapot"))
    assert [each["message_id"] for each in found(ana, "samovar")] == [match["message_id"]]
