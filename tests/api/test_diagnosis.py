"""Why a customer has had no reply, a person's reply, and the routes that get things moving."""

import base64

import pytest

from tests.support.api import FILES, Api, config, error_of, ok, path, unique
from tests.support.receiver import ALLOW_LOOPBACK, Receiver, answer
from tests.support.waiting import wait_until
from turnlane.core.urls import without_password
from turnlane.sdk import Client

UNAVAILABLE = answer(503, {"Retry-After": 3600})
REPLY = {"messages": [{"role": "assistant", "content": "Hi"}], "as_reply": True}


@pytest.fixture
def api(api):
    with api.stack.client(Turnlane_Scope=unique("desk")) as http:
        yield Api(api.stack, http)


@pytest.fixture
def client(api):
    with Client(api.stack.url, api.stack.key, scope=api.http.headers["Turnlane-Scope"]) as client:
        yield client


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def findings(api, *codes):
    """Waits until the session "s" has exactly these."""

    def found():
        now = ok(api.http.get(path("s", "/diagnosis")))["findings"]
        return tuple(finding["code"] for finding in now) == codes and now

    return wait_until(found, what=codes)


def retry(api, turn):
    return api.http.post(f"/v1/turns/{turn['id']}/retry", params={"wait": 80})


def unanswered(api):
    return [turn["id"] for turn in ok(api.http.get("/v1/turns?status=failed&unanswered=true"))["data"]]


def test_a_receivers_error_is_still_told_after_the_customer_writes_again(api, receiver, gate):
    receiver.script(UNAVAILABLE)
    first = api.run("s", "hello", callback_url=receiver.url)
    findings(api, "callback_pending")
    api.start("s", f"gate {gate}", callback_url=receiver.url)
    findings(api, "callback_pending", "running")
    api.open_gate(gate)
    [found] = findings(api, "callback_pending")
    assert "answered 503" in found["detail"] and "Waiting behind it: 1 callback" in found["detail"]
    assert (found["turn_id"], found["actions"]) == (first["id"], ["resend"]) and found["next_attempt_at"]
    waits = [delivery["waiting_for"] for delivery in ok(api.http.get("/v1/deliveries"))["data"]]
    assert waits == ["earlier_callback", "retry"]

    ok(api.http.post(f"/v1/deliveries/{found['delivery_id']}/resend"))
    assert "was delivered" in findings(api, "answered")[0]["detail"]


def test_an_earlier_callback_that_was_given_up_is_told_if_it_had_a_reply(api, receiver):
    receiver.script(answer(410), answer(410))
    api.patch("s", paused=True)
    api.run("s", "skipped, so there is nothing to lose", callback_url=receiver.url)
    api.patch("s", paused=False)
    lost = api.run("s", "one", callback_url=receiver.url)
    api.run("s", "two", callback_url=receiver.url)
    wait_until(receiver.accepted)
    [found] = findings(api, "callback_failed")
    assert (found["severity"], found["turn_id"]) == ("error", lost["id"]) and "410" in found["detail"]


def test_the_history_says_what_is_missing_and_notes_do_not_count(api, client):
    api.patch("s")
    findings(api, "no_messages")
    api.append("s", "hello", role="user", wait=80)
    findings(api, "not_asked")
    api.chat("s", "hello")
    api.append("s", "A private note", role="system", wait=80)
    findings(api, "answered")
    api.patch("s", paused=True)
    findings(api, "paused")
    api.run("s", "anyone?")
    findings(api, "needs_person")
    api.patch("s", paused=False)
    findings(api, "skipped")
    api.reply("s", "I am here.")
    diagnosis = client.sessions.diagnose("s")
    assert ([finding.code for finding in diagnosis.findings], diagnosis.reply_url) == (
        ["reply_not_sent"],
        None,
    )


def test_a_failed_turn_needs_an_answer_until_it_is_retried_sent_again_or_a_person_replies(api):
    first = api.run("s", "raise card expired")
    assert findings(api, "turn_failed")[0]["actions"] == ["retry"]
    retried = ok(retry(api, first))
    assert unanswered(api) == [retried["id"]]
    again = api.run("s", "raise card expired")
    api.chat("s", "something else")
    assert unanswered(api) == [again["id"]]
    assert "card expired" in findings(api, "earlier_turn_failed")[0]["detail"]
    api.reply("s", "Your card has expired.")
    assert unanswered(api) == []
    assert len(ok(api.http.get("/v1/turns?status=failed"))["data"]) == 3
    assert error_of(api.http.get("/v1/turns?status=queued&unanswered=true"), 400)["param"] == "unanswered"


def test_a_retry_is_not_used_up_while_the_session_is_paused(api, gate):
    turn = api.cancel(api.start("s", f"gate {gate}"))
    api.open_gate(gate)
    api.patch("s", paused=True)
    assert error_of(retry(api, turn), 409)["code"] == "session_paused"
    assert findings(api, "turn_cancelled")[0]["actions"] == []
    api.patch("s", paused=False)
    assert ok(retry(api, turn))["output_text"] == f"0: gate {gate}"


def test_a_turn_that_waits_to_retry_is_tried_now_and_no_other_wait_is_cut_short(api, client):
    turn, behind = api.submit("s", "retry 540@1"), api.submit("s", "hello?")
    [found] = findings(api, "retry")
    assert found["actions"] == ["try-now", "cancel"] and "Queued behind it: 1 turn" in found["detail"]
    assert client.turns.try_now(behind["id"]).waiting_for == "earlier_turn"
    client.turns.try_now(turn["id"])
    assert api.wait(turn)["attempts"] == 2
    assert client.turns.try_now(turn["id"]).status == "completed"
    assert client.turns.try_now(api.submit("t", "hi", agent="patient")["id"]).waiting_for == "merge"


def test_a_persons_reply_that_waits_behind_a_turn_is_told_and_a_pause_sends_it(api, receiver):
    api.submit("s", "gate never", callback_url=receiver.url)
    assert "person" not in findings(api, "running")[0]["detail"]
    ok(api.http.post(path("s", "/messages"), json=REPLY), 202)
    [found] = findings(api, "running")
    assert "A person's reply is not sent until this turn ends. Pause the agent" in found["detail"]
    api.patch("s", paused=True)
    findings(api, "paused")
    assert [each.turn["output_text"] for each in receiver.accepted()] == [None, "Hi"]


@pytest.mark.parametrize(
    "error, shown", [("no", "no."), ("(See the log.)", "(See the log.)"), ("不行！", "不行！")]
)
def test_an_error_is_shown_as_one_sentence(api, error, shown):
    api.run("s", f"raise {error}")
    assert f"{shown} It ended" in findings(api, "turn_failed")[0]["detail"]


def test_a_persons_reply_goes_to_the_sessions_url_whose_password_is_never_shown(api, client, receiver):
    url, hidden = (receiver.url.replace("//", f"//bot:{password}@") for password in ("hunter2", "***"))
    api.chat("s", "hello", callback_url=url)
    api.append("s", "Only for the history", wait=80)
    client.sessions.reply("s", "I am here.")
    _, reply = wait_until(lambda: len(receiver.accepted()) == 2 and receiver.accepted())
    assert (reply.turn["kind"], reply.turn["output_text"]) == ("append", "I am here.")
    assert reply.headers["authorization"] == "Basic " + base64.b64encode(b"bot:hunter2").decode()
    assert api.texts("s") == ["hello", "0: hello", "Only for the history", "I am here."]

    schedule = {"event": "ping", "in_seconds": 3600, "callback_url": url}
    shown = [api.http.post(path("s", "/schedules"), json=schedule).text]
    routes = (
        path("s", "/diagnosis"),
        path("s", "/schedules"),
        "/v1/deliveries",
        f"/v1/deliveries/{reply.id}",
    )
    shown += [api.http.get(route).text for route in routes]
    assert all(hidden in text and "hunter2" not in text for text in shown)
    assert "hunter2" not in api.stack.logs()
    assert "hidden" in error_of(api.post("s", "hi", callback_url=hidden), 400)["message"]

    client.sessions.delete_message("s", api.rows("s")[-1]["id"])
    assert "I am here" not in api.http.get(f"/v1/deliveries/{reply.id}").text


def test_a_plain_append_has_no_output_text(api, client, receiver):
    turn = client.sessions.append("s", REPLY["messages"], callback_url=receiver.url)
    assert client.wait(turn).output_text is None
    assert "no output_text" in findings(api, "answered")[0]["detail"]


def test_a_persons_reply_is_one_message_in_a_session_that_exists(api):
    for body in (REPLY, REPLY | {"callback_url": "http://127.0.0.1:1/"}):
        assert error_of(api.http.post(path("s", "/messages"), json=body), 404)["code"] == "session_not_found"
    for messages in (REPLY["messages"] * 2, [{"role": "user", "content": "Hi"}]):
        refused = api.http.post(path("s", "/messages"), json=REPLY | {"messages": messages})
        assert error_of(refused, 400)["param"] == "messages"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://bot:p@ss:w@host/a@b?c=d@e", "https://bot:***@host/a@b?c=d@e"),
        ("https://token@host/", "https://***@host/"),
        ("https://token:@host/", "https://***@host/"),
        ("https://host:8443/a:b@c", "https://host:8443/a:b@c"),
    ],
)
def test_only_a_urls_credentials_are_hidden(url, shown):
    assert without_password(url) == shown


@pytest.mark.slow
def test_with_no_worker_neither_the_receiver_nor_the_last_attempt_is_blamed(make_stack, receiver):
    api = Api(make_stack(config(), FILES, env=ALLOW_LOOPBACK))
    receiver.script(UNAVAILABLE)
    api.chat("s", "hello", callback_url=receiver.url)
    api.submit("s", "retry 540")
    findings(api, "retry", "callback_pending")
    api.stack.workers[0].stop()
    turn, callback = findings(api, "no_worker", "callback_no_worker")
    assert (turn["actions"], callback["actions"]) == (["cancel"], [])
    assert ok(api.http.post(f"/v1/deliveries/{callback['delivery_id']}/resend"))["waiting_for"] == "no_worker"
