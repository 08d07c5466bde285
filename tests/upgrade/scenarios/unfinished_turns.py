"""Turns that the old release accepted and did not finish."""

import threading

from tests.support.api import shown
from tests.support.model_server import calls, fail, say
from tests.upgrade.agents import refunds
from tests.upgrade.rollout import Stage


def a_killed_workers_turn_and_those_queued_behind_it_run_in_order(site):
    yield Stage.BEFORE_CRASH
    running = site.api.start("s", "hang@1", agent="abandoned")
    queued = site.api.submit("s", "queued")
    cancelled = site.api.cancel(site.api.submit("s", "cancelled"))
    site.api.append("s", "A person.")
    merged = [site.api.submit("s", text, on_busy="merge") for text in ("typed", "fast")]

    yield Stage.MIGRATED
    assert [site.api.get(turn)["finished_at"] for turn in (running, queued, *merged)] == [None] * 4

    yield Stage.MIXED
    api = site.api
    api.wait(merged[1])
    assert api.texts("s") == [
        *("hang@1", "0: hang@1", "queued", "2: queued", "A person."),
        *("typed", "fast", "5: typed\nfast"),
    ]
    assert (api.get(running)["attempts"], api.runs(queued)) == (2, [site.rollout.new_worker.pid])
    assert (api.get(cancelled)["status"], api.get(merged[0])["merged_into"]) == ("cancelled", merged[1]["id"])


def a_retrying_turn_does_not_run_its_finished_tool_call_again(site):
    def down_until_migrated(request):
        if site.rollout.stage < Stage.MIGRATED:
            site.model.on("refund B-2", down_until_migrated)
            fail(503, headers={"Retry-After": 5})(request)
        else:
            say("Done.")(request)

    yield Stage.BEFORE_CRASH
    site.model.on("refund B-2", calls(("refund", {"order": "B-2"})), down_until_migrated)
    turn = site.api.submit("s", "refund B-2", agent="abandoned_shop")
    site.api.until(turn, waiting_for="retry")
    assert refunds(site.stack, "B-2") == 1

    yield Stage.MIXED
    assert site.api.wait(turn)["output_text"] == "Done."
    assert site.api.texts("s") == ["refund B-2", None, "refunded B-2", "Done."]
    assert site.model.requests_for("refund B-2")[-1].messages[-1]["content"] == "refunded B-2"
    assert refunds(site.stack, "B-2") == 1


def a_turn_that_spans_the_migration_runs_once_and_its_stream_moves_to_new_web(site):
    yield Stage.BEFORE_MIGRATE
    site.model.on("spanning", say("Before, ", release := threading.Event(), "after."))
    turn = site.api.submit("s", "spanning", agent="model")
    with site.api.events(turn) as events:
        first = next(event for event in events if event.kind == "delta")

    yield Stage.MIXED
    with site.api.events(turn, after=first.id) as events:
        release.set()
        assert shown([first, *events]) == "Before, after."
    assert (site.api.get(turn)["attempts"], len(site.model.requests_for("spanning"))) == (1, 1)


def a_cancel_reaches_a_worker_of_the_other_release(site):
    yield Stage.MIXED
    old, new = site.apis
    for api, agent in ((old, "on_new"), (new, "on_old")):
        turn = api.start(agent, "gate never", agent=agent)
        api.cancel(turn)
        assert api.wait(turn)["status"] == "cancelled"
        assert api.chat(agent, "next") == "0: next"


def a_turn_on_a_stopping_old_worker_is_handed_to_a_new_one(site):
    yield Stage.BEFORE_MIGRATE
    turn = site.api.start("s", "gate handed-over")

    yield Stage.NEW
    site.api.open_gate("handed-over")
    assert site.api.wait(turn)["status"] == "completed"
    assert site.api.runs(turn) == [site.rollout.old_worker.pid, site.rollout.new_worker.pid]
    assert site.api.texts("s") == ["gate handed-over", "0: gate handed-over"]
