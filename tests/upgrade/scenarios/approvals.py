"""Turns that an event or a schedule starts, beside a release that knows neither."""

from tests.support.api import ok, path
from tests.support.waiting import wait_until
from tests.upgrade.rollout import Stage


def an_old_web_process_does_not_interrupt_an_event(site):
    yield Stage.MIGRATED
    api = site.api
    api.start("s", f"gate {site.scope}")
    event = api.submit("s", "shipped")
    site.stack.sql("UPDATE turns SET trigger = 'event', level = 1 WHERE id = %s", [event["id"]])
    assert len(api.submit("s", "hello", on_busy="interrupt")["input"]) == 1
    assert api.get(event)["status"] == "queued"
    api.http.delete("/v1/sessions/s").raise_for_status()


def an_old_session_gets_a_schedule(site):
    site.api.chat("s", "one")
    yield Stage.NEW
    ok(site.api.http.post(path("s", "/schedules"), json={"event": "ping", "in_seconds": 0}))
    wait_until(lambda: site.api.texts("s")[-1] == "2: ping")
