"""Schedules, and sessions that are older than schedules."""

from tests.support.api import ok, path
from tests.support.waiting import wait_until
from tests.upgrade.agents import DELAY_SECONDS
from tests.upgrade.site import Stage, not_in


def _schedule(api, event, **when):
    return ok(api.http.post(path("s", "/schedules"), json={"event": event, "key": event, **when}))


def _times(api):
    return {each["key"]: each["at"] for each in ok(api.http.get(path("s", "/schedules")))["data"]}


@not_in("0.1.0")
def schedules_fire_once_and_not_before_their_time(site):
    yield Stage.NO_WORKER
    api = site.api
    _schedule(api, "weekly", cron="0 9 * * 1", timezone="Europe/Paris")
    # Waiting for a real cron time would take up to a minute, so this one is made to have passed.
    site.stack.sql(
        "UPDATE schedules SET at = now() - interval '1 h', due_at = now() - interval '1 h' WHERE key = 'weekly'"
    )
    missed = _times(api)["weekly"]
    _schedule(api, "overdue", in_seconds=0)
    soon = _schedule(api, "soon", in_seconds=DELAY_SECONDS)
    tomorrow = _schedule(api, "tomorrow", in_seconds=86_400)

    yield Stage.NEW
    wait_until(lambda: _times(api).keys() == {"weekly", "tomorrow"})
    turns = [api.wait(turn) for turn in ok(api.http.get(path("s", "/turns")))["data"]]
    fired = {turn["output_text"].partition(": ")[2]: turn["created_at"] for turn in turns}
    assert (len(turns), fired.keys()) == (3, {"weekly", "overdue", "soon"})
    assert fired["soon"] >= soon["at"]
    assert _times(api)["weekly"] > fired["weekly"] > missed
    assert _times(api)["tomorrow"] == tomorrow["at"]


def an_old_session_gets_a_schedule(site):
    site.api.chat("s", "one")

    yield Stage.NEW
    _schedule(site.api, "ping", in_seconds=0)
    wait_until(lambda: site.api.texts("s")[-1] == "2: ping")
