"""Replays that have ended, that are drafts, and that are running."""

from tests.replay.installation import asking, ended, results, start
from tests.support.api import ok
from tests.support.waiting import wait_until
from tests.upgrade.site import Stage, not_in


def _replies(http, replay):
    return [result["reply"] for result in results(http, replay)]


def an_ended_replay_keeps_its_results_and_a_draft_can_be_started(site):
    site.api.chat("stored", "hello")
    http = site.api.http
    of_sessions = ok(http.post("/v1/replays", json={"agent": "rules-en", "sessions": {"agent": "scripted"}}))
    done = [f"/v1/replays/{of_sessions['id']}", start(http, asking("a", "one", "raise no"), agent="scripted")]
    for replay in done:
        ended(http, replay)
        site.watch(replay, f"{replay}/results", f"{replay}/summary")
    draft = start(http, asking("a", "one", "two"), agent="scripted", start=False)
    site.watch(draft)

    yield Stage.NEW
    assert "0: one" in http.get(f"{done[1]}/report?format=csv").raise_for_status().text
    ok(http.post(f"{draft}/start"))
    assert ended(http, draft)["status"] == "completed"
    assert _replies(http, draft) == ["0: one", "2: two"]


@not_in("0.1.0")
def a_stored_replay_no_longer_counts_a_fallbacks_reply(site):
    replay = start(site.api.http, asking("a", "one"), agent="down")
    assert ended(site.api.http, replay)["completed"] == 1

    yield Stage.NEW
    assert (ended(site.api.http, replay)["failed"], results(site.api.http, replay)[0]["score"]) == (1, 0)


def a_running_replay_goes_on_from_where_it_was(site):
    receiver = site.receiver()
    conversations = asking("a", "one", "hang@1", "three"), asking("b", "not begun")
    replay = start(site.api.http, *conversations, agent="scripted", concurrency=1, callback_url=receiver.url)
    wait_until(lambda: results(site.api.http, replay)[1]["status"] == "running")

    yield Stage.MIGRATED
    assert ok(site.api.http.get(replay))["status"] == "running"

    yield Stage.NEW
    assert ended(site.api.http, replay)["completed"] == 4
    assert _replies(site.api.http, replay) == ["0: one", "2: hang@1", "4: three", "0: not begun"]
    assert [callback.event["type"] for callback in wait_until(receiver.accepted)] == ["replay.completed"]
