"""Turns that need a later release than the old worker's."""

from tests.support.waiting import wait_until
from tests.upgrade.rollout import Stage

_LONG_OVERDUE = (
    "SELECT pk FROM sessions WHERE scope = %s AND (ready_at IS NULL OR ready_at < now() - interval '2 s')"
)


def _status_with_a_higher_level(site, on_busy, *texts):
    """The last text gets level 1. An old worker may meet it after a finish, at a wake-up, or as overdue."""
    api = site.api
    running = api.start("s", f"gate {site.scope}")
    *_, turn = (api.submit("s", text, on_busy=on_busy) for text in texts)
    site.stack.sql("UPDATE turns SET level = 1 WHERE id = %s", [turn["id"]])
    api.open_gate(site.scope)
    assert api.wait(running)["status"] == "completed"
    wait_until(lambda: site.stack.sql(_LONG_OVERDUE, [site.scope]))
    assert api.chat("other", "hello") == "0: hello"
    status = api.get(turn)["status"]
    api.http.delete("/v1/sessions/s").raise_for_status()
    return status


def an_old_worker_never_claims_a_turn_of_a_higher_level(site):
    yield Stage.MIGRATED
    assert _status_with_a_higher_level(site, "enqueue", "too new") == "queued"


def an_old_worker_never_merges_a_turn_of_a_higher_level_into_an_ordinary_one(site):
    yield Stage.MIGRATED
    assert _status_with_a_higher_level(site, "merge", "ordinary", "too new") == "queued"
