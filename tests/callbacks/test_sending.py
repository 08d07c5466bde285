import base64
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.callbacks.calls import delivery_of, listed, seqs, submit
from tests.support.receiver import Receiver, answer, drop, flaky, hang
from tests.support.waiting import wait_until
from turnlane.sdk import verify_callback
from turnlane.worker.loops.jobs import MAX_FOR_A_TARGET, MAX_HELD

LONG_WAIT = answer(503, {"Retry-After": 3000})


@pytest.fixture(scope="module")
def stack(common_stack):
    return common_stack


@pytest.fixture
def agents_receiver(stack):
    return stack.stand_ins["callbacks"].receiver


def test_a_callback_carries_the_turn_and_standard_libraries_verify_it(stack, receiver, webhook_secret):
    turn = submit(stack.http, "signed", receiver.url, "我叫李明 🙂", wait=60)
    [callback] = wait_until(receiver.accepted)
    assert callback.verified
    assert callback.event == {"type": "turn.completed", "timestamp": turn["finished_at"], "data": turn}
    assert verify_callback(callback.body, callback.headers, webhook_secret).turn.output_text == "我叫李明 🙂"
    delivery = delivery_of(stack.http, turn, "delivered")
    assert (delivery["id"], delivery["session_id"]) == (callback.id, "signed")
    assert stack.http.get(f"/v1/deliveries/{callback.id}").json()["body"] == callback.event


def test_a_retry_keeps_its_id_and_holds_back_only_its_own_session_and_url(stack, receiver):
    receiver.script(LONG_WAIT)
    first = submit(stack.http, "held", receiver.url)
    waiting = delivery_of(stack.http, first, "pending")
    assert datetime.fromisoformat(waiting["next_attempt_at"]) > datetime.now(UTC) + timedelta(seconds=2000)
    submit(stack.http, "held", receiver.url)
    delivery_of(stack.http, submit(stack.http, "held", receiver.url + "/other"), "delivered")
    delivery_of(stack.http, submit(stack.http, "free", receiver.url), "delivered")
    assert seqs(receiver.accepted("held")) == [3]

    assert stack.http.post(f"/v1/deliveries/{waiting['id']}/resend").status_code == 202
    wait_until(lambda: len(receiver.accepted("held")) == 3)
    assert seqs(receiver.accepted("held")) == [3, 1, 2]
    assert receiver.accepted("held")[1].id == receiver.requests[0].id


def test_every_attempt_is_listed_and_a_redirect_is_not_followed(stack, receiver):
    with Receiver() as elsewhere:
        receiver.script(answer(307, {"Location": elsewhere.url}), drop())
        attempts = delivery_of(stack.http, submit(stack.http, "tries", receiver.url), "delivered")["attempts"]
    assert [(one["status_code"], one["error"] and one["error"]["code"]) for one in attempts] == [
        (307, "redirect"),
        (None, "connection_error"),
        (204, None),
    ]
    assert not elsewhere.requests


def test_410_gives_a_delivery_up_and_it_can_be_resent(stack, receiver):
    receiver.script(answer(410))
    first, second = (submit(stack.http, "gone", receiver.url) for _ in range(2))
    delivery_of(stack.http, second, "delivered")
    [failed] = listed(stack.http, session_id="gone", status="failed")
    assert (failed["turn_id"], len(failed["attempts"])) == (first["id"], 1)

    assert stack.http.post(f"/v1/deliveries/{failed['id']}/resend").json()["status"] == "pending"
    assert len(delivery_of(stack.http, first, "delivered")["attempts"]) == 2


def test_after_a_day_of_failures_the_next_delivery_goes(stack, receiver):
    receiver.script(LONG_WAIT, answer(500))
    first, second = (submit(stack.http, "day", receiver.url) for _ in range(2))
    delivery_of(stack.http, first, "pending")
    aged = "created_at = now() - interval '25 hours', failures = 30"
    [(key,)] = stack.sql(f"UPDATE deliveries SET {aged} WHERE turn_id = %s RETURNING id", [first["id"]])
    stack.sql("UPDATE jobs SET due_at = now() WHERE key = %s", [key])
    delivery_of(stack.http, second, "delivered")
    assert delivery_of(stack.http, first)["status"] == "failed"


def test_the_cancel_of_a_queued_turn_is_announced_after_the_turns_before_it(stack, receiver, tmp_path):
    submit(stack.http, "cancel", receiver.url, metadata={"gate": str(tmp_path / "open")})
    submit(stack.http, "cancel", receiver.url, "fail")
    queued = submit(stack.http, "cancel", receiver.url)
    stack.http.post(f"/v1/turns/{queued['id']}/cancel").raise_for_status()
    assert delivery_of(stack.http, queued, "pending", attempts=0)["next_attempt_at"] is None
    (tmp_path / "open").touch()
    wait_until(lambda: len(receiver.accepted()) == 3)
    assert [one.event["type"] for one in receiver.requests] == [
        "turn.completed",
        "turn.failed",
        "turn.cancelled",
    ]


def test_a_receiver_that_fails_a_third_of_its_requests_gets_everything_in_order(stack, receiver):
    receiver.default = flaky(1 / 3, seed=1)
    sessions = [f"flaky-{number}" for number in range(5)]
    for session_id in sessions * 4:
        submit(stack.http, session_id, receiver.url)

    def hurry():
        stack.sql(
            "UPDATE jobs SET due_at = now() FROM deliveries WHERE key = id AND NOT leased AND url = %s",
            [receiver.url],
        )
        return len(receiver.accepted()) == 20

    wait_until(hurry)
    assert len(receiver.requests) > 20
    assert all(seqs(receiver.accepted(session_id)) == [1, 2, 3, 4] for session_id in sessions)


def test_a_hung_receiver_with_many_sessions_holds_up_neither_turns_nor_other_receivers(stack, receiver):
    release, count = threading.Event(), MAX_HELD + 20
    with Receiver() as hung:
        hung.default = hang(release)
        for number in range(count):
            assert (
                submit(
                    stack.http,
                    f"hung-{number}",
                    f"{hung.url}/{number}".replace("//", f"//user{number}@"),
                    wait=60,
                )["status"]
                == "completed"
            )
        wait_until(lambda: len(hung.requests) >= MAX_FOR_A_TARGET)
        delivery_of(stack.http, submit(stack.http, "healthy", receiver.url), "delivered")
        assert len(hung.requests) == MAX_FOR_A_TARGET
        release.set()
        wait_until(lambda: len(hung.accepted()) == count)


def test_credentials_in_the_url_are_sent_and_never_logged(stack, receiver):
    receiver.script(answer(410))
    url = receiver.url.replace("//", "//bot:hunter%402@") + "?key=sesame"
    delivery = delivery_of(stack.http, submit(stack.http, "secretive", url), "failed")
    [callback] = receiver.requests
    assert callback.path == "/callbacks?key=sesame"
    assert callback.headers["authorization"] == "Basic " + base64.b64encode(b"bot:hunter@2").decode()
    wait_until(lambda: delivery["id"] in stack.logs())
    assert "hunter" not in stack.logs() and "sesame" not in stack.logs()


@pytest.mark.slow
def test_a_tenant_has_its_own_secret_and_both_sign_during_a_rotation(stack, receiver):
    with stack.client(stack.new_key("acme")) as acme:
        old = stack.cli("keys", "secret", "--tenant", "acme").stdout.strip()
        new = stack.cli("keys", "secret", "--tenant", "acme", "--rotate").stdout.strip()
        delivery = delivery_of(acme, submit(acme, "rotated", receiver.url), "delivered")
    [callback] = receiver.requests
    assert callback.is_signed_with(old) and callback.is_signed_with(new) and not callback.verified

    assert stack.http.get(f"/v1/deliveries/{delivery['id']}").status_code == 404
    assert stack.http.post(f"/v1/deliveries/{delivery['id']}/resend").status_code == 404
    assert listed(stack.http, turn_id=delivery["turn_id"]) == []


def test_deliveries_are_paged_within_their_scope_and_erased_with_their_session(stack, receiver):
    with stack.client(Turnlane_Scope="paged") as http:
        ids = [delivery_of(http, submit(http, "paged", receiver.url), "delivered")["id"] for _ in range(3)]
        assert [one["id"] for one in listed(http, limit=2)] == [ids[2], ids[1]]
        assert [one["id"] for one in listed(http, after=ids[1])] == [ids[0]]
        assert listed(stack.http, session_id="paged") == []
        http.delete("/v1/sessions/paged").raise_for_status()
        assert listed(http) == []


@pytest.mark.slow
def test_old_deliveries_are_forgotten_unless_they_are_pending(stack, receiver):
    receiver.script(answer(), LONG_WAIT)
    submit(stack.http, "old", receiver.url)
    pending = delivery_of(stack.http, submit(stack.http, "old", receiver.url), "pending")
    earlier = "created_at = created_at - interval '31 days', finished_at = finished_at - interval '31 days'"
    stack.sql(f"UPDATE deliveries SET {earlier} WHERE url = %s", [receiver.url])
    wait_until(lambda: [one["id"] for one in listed(stack.http, session_id="old")] == [pending["id"]])


@pytest.mark.parametrize("host", ["127.0.0.2", "[::1]", "127.2", "[::ffff:127.0.0.2]"])
def test_a_loopback_address_that_is_not_allowed_is_refused_at_submit(stack, host):
    for route, body in (
        ("turns", {"input": "hi"}),
        ("messages", {"messages": [{"role": "user", "content": "hi"}]}),
    ):
        refused = stack.http.post(
            f"/v1/sessions/refused/{route}", json=body | {"callback_url": f"http://{host}/"}
        )
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "callback_url_refused")
    assert stack.http.get("/v1/sessions/refused").status_code == 404


def test_an_agents_default_url_is_used_unless_the_turn_names_one(stack, agents_receiver, receiver):
    for url in (None, receiver.url):
        delivery_of(stack.http, submit(stack.http, "default", url, agent="bot"), "delivered")
    assert (seqs(agents_receiver.requests), seqs(receiver.requests)) == ([1], [2])


@pytest.mark.slow
def test_several_hung_receivers_cannot_take_every_thread(stack, receiver):
    release = threading.Event()
    with ExitStack() as started:
        hung = [started.enter_context(Receiver()) for _ in range(MAX_HELD // MAX_FOR_A_TARGET)]
        for one in hung:
            one.default = hang(release)
            for number in range(MAX_FOR_A_TARGET):
                submit(stack.http, f"{one.server_port}-{number}", one.url, wait=60)
        delivery_of(stack.http, submit(stack.http, "still-healthy", receiver.url), "delivered")
        release.set()
        wait_until(lambda: sum(len(one.accepted()) for one in hung) == MAX_HELD)


@pytest.mark.slow
def test_a_fault_in_the_worker_counts_as_an_attempt(stack, receiver):
    with stack.client(stack.new_key("broken")) as http:
        stack.sql("UPDATE tenants SET webhook_secret = 'whsec_A' WHERE name = 'broken'")
        delivery = delivery_of(http, submit(http, "fault", receiver.url), "pending")
        http.delete("/v1/sessions/fault").raise_for_status()
    assert delivery["attempts"][0]["error"]["code"] == "worker_error"
