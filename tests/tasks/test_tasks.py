"""A task runs beside its conversation, and its result comes back as one turn."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.replay.installation import ended, results, start
from tests.support.api import Api, error_of, ok, path, unique
from tests.support.model_server import calls, say
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.features.tasks.types import MAX_DEPTH, MAX_RUNNING
from turnlane.sdk import Client
from turnlane.transcripts.comparing.results import outcome


class Customer(Api):
    def __init__(self, stack, http, scope):
        super().__init__(stack, http)
        self.id, self.gate, self.scope = unique(), unique("gate"), scope

    def do(self, *actions, agent="crew", **options):
        return self.run(self.id, json.dumps(actions), agent=agent, **options)

    def delegate(self, *actions, **options):
        """The task's id."""
        return self.do(["delegate", actions], **options)["output_text"]

    def task(self, task_id):
        return ok(self.http.get(f"/v1/tasks/{task_id}"))

    def tasks(self, session=None):
        return ok(self.http.get("/v1/tasks", params={"session_id": session or self.id}))["data"]

    def until_it(self, task_id, **fields):
        wait_until(lambda: fields.items() <= self.task(task_id).items(), what=fields)

    def until_waiting(self):
        wait_until((self.stack.folder / f"waiting {self.gate}").exists)

    def result(self, task_id):
        return self.wait({"id": wait_until(lambda: self.task(task_id)["result_turn_id"])})

    def results(self, session=None):
        listed = ok(self.http.get(path(session or self.id, "/turns")))["data"]
        return [turn for turn in listed if turn["trigger"] == "task"]

    def payments(self):
        file = self.stack.folder / f"paid {self.id}"
        return file.read_text().splitlines() if file.exists() else []

    def delete_message(self, place):
        return ok(self.http.delete(path(self.id, f"/messages/{self.rows(self.id)[place]['id']}")))

    def inbox(self):
        return [(item["kind"], item["session_id"]) for item in ok(self.http.get("/v1/inbox"))["data"]]


@pytest.fixture
def ana(common_stack):
    with common_stack.client(Turnlane_Scope=(scope := unique("customer"))) as http:
        yield Customer(common_stack, http, scope)


def test_the_conversation_goes_on_and_only_the_parents_reply_is_delivered(ana):
    with Receiver() as receiver:
        task = ana.delegate(["wait", ana.gate], callback_url=receiver.url)
        assert (ana.do(["say", "here"])["output_text"], ana.task(task)["status"]) == ("here", "running")
        ana.open_gate(ana.gate)
        result = ana.result(task)
        wait_until(lambda: len(receiver.accepted()) == 2)
    ended = {"id": task, "agent": "crew-hand", "status": "completed", "output_text": "waited", "error": None}
    assert (result["task"], result["output_text"], ana.results()) == (ended, "completed: waited", [result])
    assert "completed: waited" in str(receiver.accepted()[1].body)
    assert not ana.stack.stand_ins["tasks"].receiver.accepted(task)
    assert ana.run(task, "[]")["skipped"] == "task_ended"


def test_a_model_gets_a_tool_and_is_told_the_result_as_an_event(ana):
    model = ana.stack.stand_ins["tasks"].model
    model.on(ana.id, calls(("delegate", {"agent": "crew-hand", "input": '[["say", "42"]]'})), say("Begun."))
    turn = ana.run(ana.id, ana.id, agent="crew-model")
    [offered] = model.requests_for(ana.id)[0].body["tools"]
    assert offered["function"]["parameters"]["properties"]["agent"]["enum"] == ["crew-hand"]
    told = ana.result(turn["output"][1]["content"])["output_text"]
    assert told.startswith("echo: [Event.") and told.endswith("\n42")


def test_a_child_has_the_scope_the_metadata_and_the_secrets(ana):
    ana.patch(ana.id, metadata={"plan": "gold"})
    task = ana.delegate(["delegate", [["about"]]], metadata={"via": "web"}, secrets={"bank": "abcdefg"})
    about = json.dumps(["default", ana.scope, {"via": "web"}, "gfedcba"])
    assert ana.result(task)["output_text"] == f"completed: completed: {about}"
    assert (ana.session(task)["metadata"], ana.task(task)["subtasks"]) == ({"plan": "gold"}, 1)


def test_a_child_inherits_an_approval_which_staff_decide(ana):
    task = ana.delegate(["pay", ana.id], agent="crew-careful")
    ana.until_it(task, waiting_for="approval")
    assert (ana.inbox(), ana.payments()) == ([("approval", task)], [])
    [approval] = ok(ana.http.get("/v1/approvals"))["data"]
    ok(ana.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
    assert (ana.result(task)["output_text"], ana.payments()) == (f"completed: paid {ana.id}", [task])


def test_a_child_waits_for_its_schedule(ana):
    assert ana.result(ana.delegate(["schedule", 0.2]))["output_text"] == "completed: woke for the clock"


def test_a_child_that_hands_over_ends_with_the_persons_reply(ana):
    ana.until_it(task := ana.delegate(["hand_over"]), waiting_for="person")
    ana.reply(task, "Sorted.")
    assert ana.result(task)["output_text"] == "completed: Sorted."


def test_a_failure_is_the_result_and_the_parents_to_answer(ana):
    assert (ana.result(ana.delegate(["fail"]))["output_text"], ana.inbox()) == ("failed: engine_error", [])


def test_a_cancel_stops_the_tree_and_withdraws_its_approvals(ana):
    task = ana.delegate(["delegate", [["wait", ana.gate]]], ["pay", ana.id], agent="crew-careful")
    ana.until_waiting()
    ana.until_it(task, waiting_for="approval")
    with Client(ana.stack.url, ana.stack.key, scope=ana.scope) as client:
        assert [client.tasks.cancel(task).status for _ in range(2)] == ["cancelled"] * 2
        [below] = client.tasks.list(session_id=task)
    ana.until_it(below.id, status="cancelled", result_turn_id=None)
    assert (ana.result(task)["output_text"], len(ana.results())) == ("cancelled: None", 1)
    assert (ana.session(below.id)["busy"], ana.results(task), ana.inbox()) == (False, [], [])


@pytest.mark.parametrize(("how", "status"), [("cancel", "cancelled"), ("interrupt", "completed")])
def test_it_is_cancelled_with_its_turn_but_not_by_a_new_message(ana, how, status):
    actions = [["delegate", [["wait", later := unique("gate")]]], ["wait", ana.gate]]
    turn = ana.submit(ana.id, json.dumps(actions), agent="crew")
    ana.until_waiting()
    if how == "cancel":
        ana.cancel(turn)
    else:
        ana.do(["say", "also"], on_busy="interrupt")
        ana.open_gate(later)
    assert ana.result(ana.tasks()[0]["id"])["task"]["status"] == status


def test_a_regeneration_starts_no_second_task_and_the_result_is_told_again(ana):
    first = ana.do(["delegate", [["pay", ana.id]]])
    told = ana.result(task := first["output_text"])
    again = ok(ana.http.post(path(ana.id, "/turns"), json={"replaces": first["id"]}, params={"wait": 80}))
    wait_until(lambda: ana.task(task)["result_turn_id"] != told["id"])
    assert (again["output_text"], ana.result(task)["task"], ana.payments()) == (task, told["task"], [task])


def test_erasing_the_parent_erases_the_tree_and_ends_its_turns(ana):
    task = ana.delegate(["delegate", [["wait", ana.gate]]])
    ana.until_waiting()
    [below] = ana.tasks(task)
    ok(ana.http.delete(path(ana.id)))
    assert [ana.http.get(path(each)).status_code for each in (task, below["id"])] == [404, 404]
    assert ok(ana.http.get("/v1/tasks"))["data"] == []


def test_deleting_the_message_that_delegated_erases_the_child(ana):
    task = ana.delegate(["wait", ana.gate])
    ana.delete_message(0)
    assert (ana.result(task)["task"]["status"], ana.http.get(path(task)).status_code) == ("cancelled", 404)


def test_deleting_a_message_erases_the_child_of_the_turn_that_it_was_merged_into(ana):
    ana.submit(ana.id, json.dumps([["wait", ana.gate]]), agent="crew")
    ana.until_waiting()
    ana.submit(ana.id, "My card is 4111.", on_busy="merge")
    last = ana.submit(ana.id, json.dumps([["delegate", [["say", "4111"]]]]), on_busy="merge")
    ana.open_gate(ana.gate)
    ana.result(task := ana.wait(last)["output_text"])
    ana.delete_message(2)
    assert ana.http.get(path(task)).status_code == 404


def test_deleting_a_result_that_was_told_twice_leaves_neither_copy(ana):
    (ana.stack.folder / ana.gate).write_text("a secret")
    task = ana.delegate(["need", ana.gate])
    told = ana.result(task)
    ana.do(["say", "edited"], replaces=ana.task(task)["turn_id"])
    wait_until(lambda: ana.task(task)["result_turn_id"] != told["id"])
    ana.result(task)
    ana.delete_message(-2)
    kept = ana.stack.sql("SELECT input::text, options::text FROM turns WHERE id = %s", [told["id"]])
    assert "a secret" not in str(kept)


def test_deleting_a_message_does_not_deadlock_with_a_child_whose_turn_is_ending(ana):
    task = ana.delegate(["schedule", 3600])
    ana.until_it(task, waiting_for="schedule")
    lock = "SELECT FROM turnlane.sessions WHERE id = %s FOR "
    with ThreadPoolExecutor() as pool, psycopg.connect(ana.stack.database_url) as child:
        child.execute(lock + "NO KEY UPDATE", [task])
        deleting = pool.submit(ana.delete_message, 0)
        blocked = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
        wait_until(lambda: ana.stack.sql(blocked, [child.info.backend_pid]))
        child.execute(lock + "KEY SHARE NOWAIT", [ana.id])
    deleting.result()


def test_after_an_edit_the_model_is_told_of_the_task_that_goes_on(ana):
    model, work = ana.stack.stand_ins["tasks"].model, json.dumps([["wait", ana.gate]])
    model.on(ana.id, calls(("delegate", {"agent": "crew-hand", "input": work})), say("Begun."))
    first = ana.run(ana.id, ana.id, agent="crew-model")
    ana.run(ana.id, edited := f"{ana.id}, please", replaces=first["id"])
    ana.open_gate(ana.gate)
    assert ana.tasks()[0]["id"] in str(model.requests_for(edited)[0].messages)


def test_a_retry_or_a_fallback_starts_no_second_task(ana):
    failed = ana.do(["delegate", [["pay", ana.id]]], ["need", ana.gate])
    ana.open_gate(ana.gate)
    retried = ok(ana.http.post(f"/v1/turns/{failed['id']}/retry", params={"wait": 80}))
    ana.result(task := retried["output_text"].strip())
    ana.result(second := ana.delegate(["pay", ana.id], ["say", "again"], agent="crew-frail", handoff=True))
    assert (failed["status"], ana.payments(), len(ana.results())) == ("failed", [task, second], 2)


def test_a_fork_has_no_task_and_is_told_no_result(ana):
    task = ana.delegate(["wait", ana.gate])
    fork = ok(ana.http.post(path(ana.id, "/fork"), json={}))["id"]
    ana.open_gate(ana.gate)
    assert (ana.result(task)["session_id"], ana.tasks(fork), ana.results(fork)) == (ana.id, [], [])


def test_a_conversation_that_is_not_stored_cannot_delegate(ana):
    model, asking = ana.stack.stand_ins["tasks"].model, [{"role": "user", "content": ana.id}]
    model.on(ana.id, calls(("delegate", {"agent": "crew-hand", "input": "[]"})), say("I cannot."))
    ok(ana.http.post("/v1/chat/completions", json={"model": "crew-model", "messages": asking}))
    assert "not stored" in model.requests_for(ana.id)[-1].messages[-1]["content"]


def test_a_session_does_not_expire_while_a_call_of_its_task_is_unknown(ana):
    ana.result(task := ana.delegate(["pay", ana.id]))
    ana.stack.sql(
        "UPDATE steps SET status = 'interrupted' WHERE session_pk = (SELECT child_pk FROM tasks WHERE id = %s)",
        [task],
    )
    ana.run(other := unique(), "[]", agent="crew")
    ana.stack.sql("UPDATE sessions SET expires_at = now() WHERE id = ANY (%s)", [[ana.id, other]])
    wait_until(lambda: ana.http.get(path(other)).status_code == 404)
    assert ana.inbox() == [("unknown_call", task)]


@pytest.mark.parametrize(("tools", "wanted"), [({}, "unmeasured"), ({"delegate": "task_1"}, "passed")])
def test_a_scenario_cannot_tell_that_a_task_never_calls_a_tool(ana, tools, wanted):
    turn = {"user": json.dumps([["delegate", [["pay", ana.id]]]]), "expect": {"never_calls": "pay"}}
    scenario = {"name": "s", "turns": [turn], "tools": tools}
    ended(ana.http, replay := start(ana.http, agent="crew", scenarios=[scenario]))
    assert (list(map(outcome, results(ana.http, replay))), ana.payments()) == ([wanted], [])


def test_a_session_that_delegated_replays_as_equal(ana):
    ana.result(ana.delegate(["pay", ana.id]))
    ana.do(["say", "after"])
    ended(ana.http, replay := start(ana.http, agent="crew", sessions={"agent": "crew"}))
    assert (list(map(outcome, results(ana.http, replay))), len(ana.payments())) == (["equal", "equal"], 1)


def test_a_result_in_a_paused_session_is_stored_and_says_nothing(ana):
    task = ana.delegate(["wait", ana.gate])
    ana.patch(ana.id, paused=True)
    ana.open_gate(ana.gate)
    assert (ana.result(task)["output_text"], "waited" in ana.texts(ana.id)[-1]) == (None, True)
    assert ana.inbox() == [("paused_message", ana.id)]
    ana.patch(ana.id, paused=False, answer=True)
    wait_until(lambda: ana.texts(ana.id)[-1] == "completed: waited")


def test_depth_fan_out_and_names_are_limited(ana):
    actions = [["say", "bottom"]]
    for _ in range(MAX_DEPTH):
        actions = [["delegate", actions]]
    assert ana.result(ana.delegate(*actions))["output_text"] == "completed: completed: failed: engine_error"
    assert "not among its delegates" in ana.do(["delegate", [], "crew"])["error"]["message"]
    many = ana.do(*[["delegate", [["schedule", 3600]]]] * (MAX_RUNNING + 1))
    assert f"{MAX_RUNNING} tasks are running" in many["error"]["message"]
    assert len(ana.tasks()) == MAX_RUNNING + 1


def test_no_other_scope_or_tenant_reaches_a_task(ana):
    task = ana.delegate(["schedule", 3600])
    key = ana.stack.new_key(unique("tenant"))
    with (
        ana.stack.client(Turnlane_Scope="other") as other,
        ana.stack.client(key, Turnlane_Scope=ana.scope) as alien,
    ):
        for http in (other, alien):
            assert error_of(http.post(f"/v1/tasks/{task}/cancel"), 404)["code"] == "task_not_found"
            assert ok(http.get("/v1/tasks", params={"session_id": ana.id}))["data"] == []
