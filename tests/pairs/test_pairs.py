"""Features that were each tested alone, used two at a time."""

import json

from tests.support.api import error_of, ok, path, unique
from tests.support.model_server import fail, hang, say
from tests.support.waiting import wait_until


def roll_out(shop):
    shop.client.rollouts.start("shop", to="shop-v2", percent=100)


def fired(shop, event="ping", **body):
    seen = len(shop.turns())
    ok(shop.schedule(event, in_seconds=0, **body))
    return shop.wait(wait_until(lambda: shop.turns()[seen:])[0])


def use_up_budget(shop):
    shop.stack.sql("UPDATE tenants SET budget = 0.001 WHERE name = %s", [shop.tenant])


def test_a_candidates_approval_is_paid_once_by_the_candidate_after_its_rollout_has_stopped(shop):
    roll_out(shop)
    approval = shop.ask()
    shop.client.rollouts.stop("shop")
    decision = shop.outcome(approval)
    again = ok(shop.regenerate(decision), 200)

    assert [turn["served_by"] for turn in (decision, again, shop.say("thanks"))] == ["shop-v2"] * 2 + ["shop"]
    assert again["output_text"] == f"refunded {shop.id}" and len(shop.payments()) == 1
    assert {row.agent: row.turns for row in shop.client.usage("agent")} == {"shop-v2": 3, "shop": 1}


def test_regenerating_a_cancelled_decision_after_a_handoff_makes_the_call(shop):
    approval = shop.ask()
    shop.stack.model.on("wait", hang())
    blocking = shop.submit(shop.id, "wait", agent="toolless", handoff=True)
    decision = shop.cancel({"id": ok(shop.decide(approval))["decision_turn_id"]})
    shop.cancel(blocking)
    assert shop.payments() == []

    assert ok(shop.regenerate(decision), 200)["output_text"] == f"refunded {shop.id}"
    assert len(shop.payments()) == 1 and shop.session(shop.id)["agent"] == "toolless"


def test_a_decision_whose_call_was_deleted_is_not_regenerated(shop):
    decision = shop.outcome(shop.ask())
    shop.client.sessions.delete_message(shop.id, shop.rows(shop.id)[-1]["id"])
    assert error_of(shop.regenerate(decision), 409)["code"] == "not_retryable"


def test_a_schedule_follows_a_rollout_and_is_regenerated_as_an_event(shop):
    shop.say("hello")
    roll_out(shop)
    again = ok(shop.regenerate(fired(shop)), 200)
    assert (again["trigger"], again["served_by"]) == ("schedule", "shop-v2")
    assert [row["message"]["role"] for row in shop.rows(shop.id)] == [
        "user",
        "assistant",
        "system",
        "assistant",
    ]


def test_an_edit_takes_a_fired_schedule_out_of_the_history_and_leaves_the_rest_and_memory(shop):
    first = shop.say(shop.order("note", key="size"))
    reminder = fired(shop)
    edit = shop.say("never mind", replaces=first["id"])

    assert shop.get(reminder)["replaced_by"] == edit["id"] and len(shop.texts(shop.id)) == 2
    assert sorted(each["event"] for each in shop.schedules()) == ["about size", "silence"]
    assert shop.memory() == {"size": 1}


def test_past_the_budget_a_schedule_is_not_run_again(shop):
    approval = shop.ask()
    shop.stack.model.script(fail(401))
    reminder = fired(shop)
    use_up_budget(shop)
    history = shop.texts(shop.id)

    assert reminder["status"] == "failed"
    for refused in (
        shop.retry(reminder),
        shop.regenerate(reminder),
        shop.regenerate({"id": approval["turn_id"]}),
    ):
        assert error_of(refused, 429)["code"] == "budget_exceeded"
    assert shop.texts(shop.id) == history


def test_a_message_after_an_unanswered_event_is_not_shown_to_the_model_as_part_of_it(shop):
    shop.stack.model.script(say("[silent]"))
    assert shop.event("It has shipped.")["output_text"] is None
    assert shop.say("Where is it?")["output_text"].endswith("shipped.\n[End of the event.]\n\nWhere is it?")


def test_a_fork_and_an_import_of_a_waiting_call_go_on_and_pay_nothing(shop):
    approval = shop.ask("book")
    other = shop.client.scoped(unique())
    other.request("POST", "/v1/import", json={"conversations": list(shop.client.paginate("/v1/export"))})
    fork = shop.fork()

    (in_fork,) = shop.run(fork, shop.order("book"))["approvals"]
    (imported,) = other.wait(other.submit(shop.id, shop.order("book"))).approvals
    assert len({approval["id"], in_fork["id"], imported.id}) == 3 and shop.payments() == []


def test_a_chat_that_was_rated_down_is_replayed_without_paying_and_gates_a_rollout(shop):
    approval = shop.ask()
    shop.client.turns.feedback(shop.outcome(approval)["id"], "down")
    shop.chat("another", "hello")
    replay = ok(shop.http.post("/v1/replays", json={"agent": "shop-v2", "sessions": {"feedback": "down"}}))
    address = f"/v1/replays/{replay['id']}"
    wait_until(lambda: ok(shop.http.get(address))["status"] == "completed")

    assert {each["conversation"] for each in shop.client.paginate(f"{address}/results")} == {shop.id}
    assert len(shop.payments()) == len(shop.approvals()) == 1
    assert shop.client.rollouts.start("shop", to="shop-v2", percent=5, gate=replay["id"]).status == "running"


def test_a_chain_of_responses_hears_of_a_decision_and_takes_it_along_when_deleted(shop):
    def respond(text, previous=None):
        body = {"model": "shop", "input": text, "previous_response_id": previous}
        return ok(shop.http.post("/v1/responses", json=body))["id"]

    first = respond(shop.order("refund"))
    shop.outcome(shop.approvals()[0])
    second = respond("Is it paid?", first)
    assert shop.stack.model.requests[-1].messages[-2]["content"] == f"refunded {shop.id}"

    for response in (first, second):
        ok(shop.http.delete(f"/v1/responses/{response}"))
    assert shop.stack.sql("SELECT id FROM sessions WHERE tenant = %s", [shop.tenant]) == []


def test_search_forgets_what_an_edit_took_out(shop):
    first = shop.say("aardvark")
    wait_until(lambda: list(shop.client.sessions.search("aardvark")))
    shop.say("zebra", replaces=first["id"])
    wait_until(lambda: list(shop.client.sessions.search("zebra")))
    assert list(shop.client.sessions.search("aardvark")) == []


def test_support_decides_in_a_paused_chat_and_its_page_shows_neither_event_nor_call(shop):
    approval = shop.ask()
    with shop.stack.client(shop.stack.new_key(shop.tenant, "support"), Turnlane_Scope=shop.scope) as support:
        ok(support.patch(path(shop.id), json={"paused": True}))
        decision = shop.outcome(approval, http=support, reason="a regular")
        edit = support.post(path(shop.id, "/turns"), json={"replaces": decision["id"]})
    assert decision["skipped"] == "paused" and len(shop.payments()) == 1
    assert error_of(edit, 403)["code"] == "role_not_allowed"

    with shop.browser() as page:
        shown = json.dumps(ok(page.get(f"/v1/ai-sdk/chat/{shop.id}/messages")))
    assert shop.id in shown and "a regular" not in shown and "refunded" not in shown
