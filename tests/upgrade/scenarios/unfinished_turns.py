"""Turns that the old release accepted and did not finish."""

from tests.support.api import ok
from tests.support.model_server import calls, fail, hang, say
from tests.support.waiting import wait_until
from tests.upgrade.agents import DELAY_SECONDS, refunds
from tests.upgrade.site import Stage, not_in


def a_killed_workers_turn_and_those_queued_behind_it_run_in_order(site):
    api = site.api
    running = api.start("s", "hang@1")
    queued = api.submit("s", "queued")
    cancelled = api.cancel(api.submit("s", "cancelled"))
    api.append("s", "A person.")
    merged = [api.submit("s", text, on_busy="merge") for text in ("typed", "fast")]

    yield Stage.MIGRATED
    assert [api.get(turn)["finished_at"] for turn in (running, queued, *merged)] == [None] * 4

    yield Stage.NEW
    api.wait(merged[1])
    assert api.texts("s") == [
        *("hang@1", "0: hang@1", "queued", "2: queued", "A person."),
        *("typed", "fast", "5: typed\nfast"),
    ]
    assert (api.get(running)["attempts"], api.runs(queued)) == (2, [site.stack.workers[-1].pid])
    assert (api.get(cancelled)["status"], api.get(merged[0])["merged_into"]) == ("cancelled", merged[1]["id"])


def messages_that_wait_for_the_typing_to_end_get_one_reply(site):
    yield Stage.LAST_MOMENT
    first, second = (site.api.submit("s", text, agent="merging") for text in ("typed", "fast"))

    yield Stage.NEW
    assert site.api.wait(second)["output_text"] == "0: typed\nfast"
    assert site.api.get(first)["merged_into"] == second["id"]
    assert site.api.runs(second) == [site.stack.workers[-1].pid]


def _check_one_refund(site, turn, order):
    assert site.api.wait(turn)["output_text"] == "Done."
    assert site.api.texts("s") == [order, None, f"refunded {order}", "Done."]
    *_, last = requests = site.model.requests_for(order)
    assert (len(requests), last.messages[-1]["content"]) == (3, f"refunded {order}")
    assert refunds(site.stack, order) == 1


def a_retrying_turn_does_not_run_its_finished_tool_call_again(site):
    yield Stage.LAST_MOMENT
    down = fail(503, headers={"Retry-After": DELAY_SECONDS})
    site.model.on("B-2", calls(("refund", {"order": "B-2"})), down, say("Done."))
    turn = site.api.submit("s", "B-2", agent="shop")
    site.api.until(turn, waiting_for="retry")

    yield Stage.MIGRATED
    assert (site.api.get(turn)["status"], refunds(site.stack, "B-2")) == ("queued", 1)

    yield Stage.NEW
    _check_one_refund(site, turn, "B-2")


@not_in("0.1.0")
def a_killed_workers_turn_goes_on_from_its_saved_steps(site):
    site.model.on("K-3", calls(("refund", {"order": "K-3"})), hang(), say("Done."))
    turn = site.api.submit("s", "K-3", agent="shop")
    wait_until(lambda: len(site.model.requests_for("K-3")) == 2)
    site.watch(f"/v1/turns/{turn['id']}/steps")

    yield Stage.MIGRATED
    assert site.api.get(turn)["status"] == "running"

    yield Stage.NEW
    _check_one_refund(site, turn, "K-3")


def a_turn_stays_with_the_fallback_that_had_taken_it(site):
    turn = site.api.start("s", "gate upgraded", agent="down")

    yield Stage.NEW
    ended = site.api.wait(turn)
    assert (ended["output_text"], ended["served_by"], ended["attempts"]) == (
        "0: gate upgraded",
        "scripted",
        3,
    )


def a_paused_session_stores_its_queued_message_and_does_not_answer(site):
    yield Stage.NO_WORKER
    site.api.patch("s", paused=True)
    turn = site.api.submit("s", "anyone?")

    yield Stage.NEW
    assert (site.api.wait(turn)["skipped"], site.api.texts("s")) == ("paused", ["anyone?"])


@not_in("0.1.0")
def the_tool_call_of_an_edited_turn_is_reused(site):
    def will_refund(text, order):
        site.model.on(text, calls(("refund", {"order": order})), say("Done."))
        return text

    api = site.api
    edited = api.run("queued", will_refund("R-1 pleas", "R-1"), agent="shop")
    dropped = api.run("later", will_refund("R-2 pleas", "R-2"), agent="careful_shop")
    api.chat("later", "Never mind.", replaces=dropped["id"])

    yield Stage.NO_WORKER
    edit = api.submit("queued", will_refund("R-1 please", "R-1"), replaces=edited["id"])

    yield Stage.NEW
    api.wait(edit)
    api.chat("later", will_refund("R-2 after all", "R-2"))
    for session, order in (("queued", "R-1"), ("later", "R-2")):
        assert (api.texts(session)[-2:], refunds(site.stack, order)) == ([f"refunded {order}", "Done."], 1)


@not_in("0.1.0")
def a_rollouts_candidate_runs_the_turns_that_were_sent_to_it(site):
    api, rollout = site.api, "/v1/rollouts/stable"
    ok(api.http.put(rollout, json={"to": "candidate", "percent": 100}))
    running = api.start("running", "gate upgraded", agent="stable")

    yield Stage.NO_WORKER
    queued = api.submit("queued", "one", agent="stable")

    yield Stage.NEW
    turns = [api.wait(running), api.wait(queued), api.run("new", "one", agent="stable")]
    assert [(turn["status"], turn["served_by"]) for turn in turns] == [("completed", "candidate")] * 3
    wait_until(lambda: [arm["turns"] for arm in ok(api.http.get(rollout))["arms"]] == [0, 3])
