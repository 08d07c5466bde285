"""Deliveries, and the secrets that sign them."""

import threading

from tests.support.api import ok
from tests.support.receiver import answer, hang
from tests.support.waiting import wait_until
from tests.upgrade.agents import DELAY_SECONDS
from tests.upgrade.site import Stage


def _deliveries(api):
    return ok(api.http.get("/v1/deliveries", params={"order": "asc"}))["data"]


def _wait_for_statuses(api, statuses):
    wait_until(lambda: [delivery["status"] for delivery in _deliveries(api)] == statuses, what=statuses)


def an_ended_delivery_is_resent_with_both_secrets_of_a_rotation(site):
    key = site.cli("keys", "create", "--tenant", "hooked")
    secrets = [site.cli("keys", "secret", "--tenant", "hooked", *flags) for flags in ([], ["--rotate"])]
    receiver = site.receiver()
    receiver.script(answer(), answer(410))
    for text in ("taken", "refused"):
        site.connect(key).chat("s", text, callback_url=receiver.url)
    _wait_for_statuses(site.connect(key), ["delivered", "failed"])
    refused = f"/v1/deliveries/{_deliveries(site.connect(key))[1]['id']}"

    yield Stage.NEW
    ok(site.connect(key).http.post(f"{refused}/resend"))
    _wait_for_statuses(site.connect(key), ["delivered", "delivered"])
    _, first, again = receiver.requests
    assert (again.id, again.event) == (first.id, first.event)
    assert all(map(again.is_signed_with, secrets))


def pending_deliveries_arrive_in_order(site):
    receiver = site.receiver()
    # The first is being sent when the old worker is killed, and the others wait behind it.
    receiver.default = hang(until=(answering := threading.Event()))
    turns = [site.api.run("s", text, callback_url=receiver.url) for text in ("one", "raise no", "three")]
    wait_until(lambda: receiver.requests)

    yield Stage.MIGRATED
    assert receiver.accepted() == []
    answering.set()

    yield Stage.NEW
    _wait_for_statuses(site.api, ["delivered"] * 3)
    assert [(callback.event["type"], callback.turn["id"]) for callback in receiver.accepted()] == [
        (f"turn.{turn['status']}", turn["id"]) for turn in turns
    ]


def a_delivery_that_waits_for_its_next_attempt_gets_it_before_those_behind_it(site):
    yield Stage.LAST_MOMENT
    receiver = site.receiver()
    receiver.script(answer(503, {"Retry-After": DELAY_SECONDS}))
    turns = [site.api.run("s", text, callback_url=receiver.url) for text in ("one", "two")]
    wait_until(lambda: _deliveries(site.api)[0]["attempts"])

    yield Stage.MIGRATED
    assert receiver.accepted() == []

    yield Stage.NEW
    _wait_for_statuses(site.api, ["delivered"] * 2)
    assert [attempt["status_code"] for attempt in _deliveries(site.api)[0]["attempts"]] == [503, 204]
    assert [callback.turn["id"] for callback in receiver.accepted()] == [turn["id"] for turn in turns]


def a_queued_turn_keeps_its_callback_url(site):
    yield Stage.NO_WORKER
    receiver = site.receiver()
    site.api.submit("s", "one", callback_url=receiver.url)

    yield Stage.NEW
    site.api.reply("s", "I am here.")
    wait_until(lambda: len(receiver.accepted()) == 2)
    assert [callback.turn["output_text"] for callback in receiver.accepted()] == ["0: one", "I am here."]
