"""Sessions, with everything that is stored beside their messages."""

import re

from tests.support.api import error_of, ok, path, shown
from tests.support.model_server import calls, say
from tests.upgrade.agents import refunds
from tests.upgrade.site import Stage


def a_session_keeps_its_history_state_and_settings(site):
    api = site.api
    api.chat("李明", "我叫李明", agent="rules", metadata={"channel": "web"})
    api.patch("李明", metadata={"plan": "gold"}, instructions="Be brief.", expire_after_seconds=86_400)
    first = api.run("a/b", "one")
    failed = api.run("a/b", "raise no@1")
    api.append("a/b", "A person.", wait=60)
    api.patch("paused", paused=True)
    api.run("paused", "anyone?")
    site.watch("/v1/turns?status=failed")

    yield Stage.NEW
    assert api.chat("李明", "你还记得我吗？") == "李明，我在听，请继续说。"
    assert api.chat("a/b", "two") == "3: two"
    assert api.session("a/b")["state"] == {"turns": 2}
    assert api.run("paused", "still there?")["skipped"] == "paused"
    assert ok(api.http.post(f"/v1/turns/{failed['id']}/retry"))["root_id"] == failed["id"]
    with api.events(first) as events:
        assert shown(events) == "0: one"
    ok(api.http.delete(path("李明")))
    error_of(api.http.get(path("李明")), 404)


def an_idempotency_key_still_gives_its_first_result(site):
    turn = site.api.run("s", "once", key="turn")
    fork = ok(site.api.http.post(path("s", "/fork"), json={}, headers={"Idempotency-Key": "fork"}))

    yield Stage.NEW
    api = site.api
    assert api.run("s", "once", key="turn")["id"] == turn["id"]
    assert error_of(api.post("s", "another", key="turn"), 409)["code"] == "idempotency_conflict"
    again = api.http.post(path("s", "/fork"), json={}, headers={"Idempotency-Key": "fork"})
    assert ok(again)["id"] == fork["id"]
    assert api.texts("s") == ["once", "0: once"]


def a_fork_goes_on_and_an_old_turn_can_be_forked(site):
    first = site.api.run("s", "one")
    site.api.chat("s", "two")
    ok(site.api.http.post(path("s", "/fork"), json={"id": "old-fork"}))

    yield Stage.NEW
    api = site.api
    assert api.chat("old-fork", "three") == "4: three"
    ok(api.http.post(path("s", "/fork"), json={"id": "new-fork", "turn_id": first["id"]}))
    assert api.session("new-fork")["state"] == {"turns": 1}
    assert api.chat("new-fork", "other") == "2: other"


def a_summary_is_used_and_not_made_again(site):
    def summary_sent_with(text):
        [request] = site.model.requests_for(text)
        [summary] = [message["content"] for message in request.messages if message["role"] == "system"]
        return summary

    for number in range(3):
        site.api.chat("s", f"window-{number}", agent="windowed")
    [mark] = re.findall(r"mark-\w+", summary_sent_with("window-2"))

    yield Stage.NEW
    site.api.chat("s", "window-3")
    assert mark in summary_sent_with("window-3")


def tool_calls_stay_in_the_history_that_a_model_sees(site):
    site.model.on("refund A-1", calls(("refund", {"order": "A-1"})), say("Done."))
    assert site.api.chat("s", "refund A-1", agent="shop") == "Done."

    yield Stage.NEW
    site.api.chat("s", "and A-1 now?")
    [request] = site.model.requests_for("and A-1 now?")
    _, call, result, *_ = request.messages
    assert (result["tool_call_id"], result["content"]) == (call["tool_calls"][0]["id"], "refunded A-1")
    assert refunds(site.stack, "A-1") == 1


def the_old_releases_signatures_are_accepted(site):
    site.api.chat("s", "signed")

    yield Stage.NEW
    site.api.chat("s", "signed by the new release")
    site.cli("verify")
    other_key = {"TURNLANE_SIGNING_KEYS": "other"}
    assert site.stack.cli("verify", "--scope", site.scope, env=other_key).returncode == 1
