"""Deliveries, and the secrets that sign them."""

import threading

from tests.support.api import ok
from tests.support.receiver import answer, hang
from tests.support.waiting import wait_until
from tests.upgrade.rollout import Stage


def _deliveries(api):
    return ok(api.http.get("/v1/deliveries", params={"order": "asc"}))["data"]


def _wait_for_statuses(api, statuses):
    wait_until(lambda: [delivery["status"] for delivery in _deliveries(api)] == statuses, what=statuses)


def an_ended_delivery_is_resent_with_both_secrets_of_a_rotation(site):
    def secret(*flags):
        return site.stack.cli("keys", "secret", "--tenant", "hooked", *flags, check=True).stdout.strip()

    key = site.stack.cli("keys", "create", "--tenant", "hooked", check=True).stdout.strip()
    secrets = [secret(), secret("--rotate")]
    receiver = site.receiver()
    receiver.script(answer(), answer(410))
    for text in ("taken", "refused"):
        site.connect(key).chat("s", text, callback_url=receiver.url)
    _wait_for_statuses(site.connect(key), ["delivered", "failed"])
    refused = f"/v1/deliveries/{_deliveries(site.connect(key))[1]['id']}"
    site.remember("/v1/deliveries", refused, key=key)

    yield Stage.NEW
    ok(site.connect(key).http.post(f"{refused}/resend"))
    _wait_for_statuses(site.connect(key), ["delivered", "delivered"])
    _, first, again = receiver.requests
    assert (again.id, again.event) == (first.id, first.event)
    assert all(map(again.is_signed_with, secrets))


def pending_deliveries_arrive_in_order(site):
    yield Stage.BEFORE_CRASH
    receiver = site.receiver()
    # It is being sent when the first old worker is killed, and again when the second is stopped.
    receiver.default = hang(until=(answering := threading.Event()))
    turns = [site.api.run("s", text, callback_url=receiver.url) for text in ("one", "raise no", "three")]
    wait_until(lambda: receiver.requests)

    yield Stage.NEW
    assert receiver.accepted() == []
    answering.set()
    _wait_for_statuses(site.api, ["delivered"] * 3)
    assert [(callback.event["type"], callback.turn["id"]) for callback in receiver.accepted()] == [
        (f"turn.{turn['status']}", turn["id"]) for turn in turns
    ]


def a_delivery_that_waits_for_its_next_attempt_gets_it(site):
    yield Stage.BEFORE_MIGRATE
    receiver = site.receiver()
    receiver.default = answer(503, {"Retry-After": 10})
    site.api.chat("s", "one", callback_url=receiver.url)
    wait_until(lambda: _deliveries(site.api)[0]["attempts"])

    yield Stage.MIXED
    receiver.default = answer()

    yield Stage.NEW
    _wait_for_statuses(site.api, ["delivered"])
    attempts = _deliveries(site.api)[0]["attempts"]
    assert (attempts[0]["status_code"], attempts[-1]["status_code"]) == (503, 204)


def a_persons_reply_has_its_text_beside_an_old_worker(site):
    # Enough sessions that the old worker owns the shards of some.
    receiver, sessions = site.receiver(), [f"s{number}" for number in range(8)]
    for session in sessions:
        site.api.chat(session, "hello", callback_url=receiver.url)

    yield Stage.MIXED
    for session in sessions:
        site.api.reply(session, "I am here.")
    wait_until(lambda: len(receiver.accepted()) == 2 * len(sessions))
    assert {receiver.accepted(session)[1].turn["output_text"] for session in sessions} == {"I am here."}
