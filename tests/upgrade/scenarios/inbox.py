"""Customers whom the old release left waiting."""

from tests.support.api import ok
from tests.support.waiting import wait_until
from tests.upgrade.site import Stage


def who_was_waiting_is_in_the_inbox_and_can_be_answered(site):
    api = site.api
    api.run("failed", "raise samovar")
    api.patch("paused", paused=True)
    api.run("paused", "hello")

    yield Stage.NEW
    items = ok(api.http.get("/v1/inbox"))["data"]
    assert [(item["kind"], item["session_id"]) for item in items] == [
        ("failed_turn", "failed"),
        ("paused_message", "paused"),
    ]
    wait_until(lambda: ok(api.http.get("/v1/sessions", params={"q": "samovar"}))["data"])
    api.reply("failed", "By hand.")
    api.patch("paused", paused=False, answer=True)
    wait_until(lambda: len(api.texts("paused")) == 2)
    assert api.texts("failed") == ["raise samovar", "By hand."]
    assert ok(api.http.get("/v1/inbox"))["data"] == []
