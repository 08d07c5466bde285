"""An unchanged agent replays its stored sessions as equal, whatever happened in them. A broken copy does not."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.replay.installation import conversation, ended, replayed, results, start, unique
from tests.support.api import Api, error_of, ok
from tests.support.model_server import calls, fail, say
from turnlane.transcripts.scenarios.files import ScenarioFiles


@pytest.fixture
def api(site, http):
    return Api(site, http)


def replay(http, agent="clerk", of=None, **settings):
    path = start(http, agent=agent, sessions={"agent": of}, **settings)
    ended(http, path)
    return results(http, path)


def ask(api, text="tell", **body):
    return api.run("s", text, agent="clerk", handoff=True, **body)


def approve(api):
    (approval,) = ask(api, f"refund {random.randrange(1000, 10**9)}")["approvals"]
    decided = ok(api.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
    api.wait({"id": decided["decision_turn_id"]})


def answer_a_client_tool(api):
    call_id = ask(api, "locate")["id"]
    ask(api, [{"role": "tool", "tool_call_id": call_id, "content": "Leeds"}])


def write_during_a_pause(api):
    api.patch("s", paused=True)
    ask(api, "anyone?")
    api.reply("s", "A person here.")
    api.patch("s", paused=False)


def respond(api):
    ask(api)
    body = {"model": "clerk", "conversation": "s", "input": "tell", "instructions": "Be brief."}
    ok(
        api.http.post(
            "/v1/responses",
            json=body | {"temperature": 0.5, "tools": [{"type": "function", "name": "locate"}]},
        )
    )


HAPPENINGS = {
    "metadata": lambda api: ask(api, metadata={"plan": "gold"}),
    "a request's settings": respond,
    "another agent": lambda api: api.run("s", "hello", agent="counting", handoff=True),
    "a person's reply": lambda api: (ask(api), api.reply("s", "A person here.")),
    "a pause": write_during_a_pause,
    "a handover": lambda api: (ask(api, "pack piano"), ask(api), api.patch("s", paused=False, answer=True)),
    "a confirmation": lambda api: (ask(api, "pack glass"), ask(api, "yes")),
    "an event": lambda api: (
        ask(api),
        api.wait(ok(api.http.post("/v1/sessions/s/turns", json={"event": "Sent."}))),
    ),
    "a state from outside": lambda api: api.patch("s", state={"plan": unique("plan")}),
    "a tool that changes the state and memory": lambda api: ask(api, "pack nails"),
    "a call within a step": lambda api: ask(api, "quietly 3"),
    "an approval": approve,
    "a client's tool": answer_a_client_tool,
    "several messages": lambda api: ask(api, [{"role": "user", "content": text} for text in ("one", "two")]),
    "an edit": lambda api: ask(api, "pack glue", replaces=ask(api, "say typo")["id"]),
    "a failure": lambda api: ask(api, "need nothing"),
    "remembering": lambda api: ask(api, "learn Ana"),
}


@pytest.mark.parametrize("name", HAPPENINGS)
def test_an_unchanged_agent_replays_as_equal_after(api, http, name):
    HAPPENINGS[name](api)
    last = ask(api)
    for settings in ({"mode": "live"}, {"mode": "recorded", "max_tokens": 1000}):
        found = replay(http, **settings)
        assert found[-1]["reply"] == last["output_text"]
        assert [result["equal"] for result in found] == [True] * len(found)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_an_unchanged_agent_replays_any_mix_of_those_as_equal(api, http, seed):
    for name in random.Random(seed).sample(list(HAPPENINGS), 6):
        HAPPENINGS[name](api)
    ask(api)
    assert {result["equal"] for result in replay(http)} == {True}


def test_a_retried_turn_is_replayed_once_with_the_calls_of_its_failed_try(api, http, model, scope):
    model.on(
        scope,
        calls(("refund", {"order": 4})),
        fail(401),
        say("Done."),
        calls(("refund", {"order": 4})),
        say("Done."),
    )
    failed = api.run("s", scope, agent="model")
    api.wait(ok(http.post(f"/v1/turns/{failed['id']}/retry")))
    (result,) = replay(http, "model")
    assert (result["input"], result["equal"], len(result["tool_calls"])) == (scope, True, 1)


def test_a_turn_that_the_fallback_answered_is_history_for_the_agent_itself(api, http, model, scope):
    model.on(scope, fail(503))
    api.run("s", scope, agent="worn-out")
    error_of(http.post("/v1/replays", json={"agent": "worn-out", "sessions": {}}), 400)
    api.run("s", "hello")
    assert [(result["input"], result["equal"]) for result in replay(http, "worn-out")] == [("hello", True)]
    assert len(replay(http, "clerk")) == 2


def test_memory_that_was_written_later_is_not_seen(api, http):
    ok(http.put("/v1/memory/early", json={"value": 1}))
    ask(api)
    ok(http.put("/v1/memory/late", json={"value": 2}))
    (result,) = replay(http)
    assert result["equal"] and "early" in result["reply"]


def test_a_copy_that_lacks_a_tool_fails_even_if_it_ignores_the_result(api, http):
    ask(api, "refund 5")
    assert replay(http, "careless-clerk", of="clerk")[0]["equal"]
    (result,) = replay(http, "toolless-clerk", of="clerk")
    assert (result["status"], result["error"]["code"]) == ("failed", "tool_missing")


def test_a_call_that_no_longer_waits_for_approval_is_a_change(api, http):
    ask(api, "refund 500")
    recording = {"messages": [row["message"] for row in api.rows("s")]}
    assert replayed(http, recording, agent="clerk")[0]["equal"] is True
    assert replayed(http, recording, agent="careless-clerk")[0]["equal"] is False
    # As a candidate it would inherit the rule.
    assert replay(http, "careless-clerk", of="clerk")[0]["equal"] is True
    assert ok(http.get("/v1/approvals"))["data"][1:] == []


def test_a_handover_that_no_longer_happens_is_a_change(site, api, http, scope):
    turn = ask(api, "say Goodbye")
    site.sql("UPDATE turns SET handover = 'As it once did.' WHERE id = %s", [turn["id"]])
    (result,) = replay(http)
    assert (result["similarity"], result["equal"]) == (1, False)


def test_the_gate_refuses_a_candidate_that_was_lent_the_files_tools(site, model, scope):
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    chat = conversation("a", scope) | {"tools": [{"name": "refund"}]}
    chat["messages"].append({"role": "assistant", "tool_calls": [call]})
    model.on(scope, calls(("refund", {})))
    with site.client(site.new_key(scope)) as http:
        path = start(http, chat, agent="instructed")
        assert ended(http, path) and results(http, path)[0]["equal"]
        body = {"to": "instructed", "percent": 1, "gate": path.rpartition("/")[2]}
        assert "has no tools" in ok(http.put("/v1/rollouts/model", json=body), 409)["error"]["message"]


@pytest.mark.parametrize("name", [name for name in HAPPENINGS if name != "a request's settings"])
def test_a_session_saved_as_a_scenario_passes_as_it_is_after(api, http, name, tmp_path):
    HAPPENINGS[name](api)
    ask(api, 'say no: 007 # "not" a comment\u2028\n  - <b>é</b>')
    (file := tmp_path / "saved.yaml").write_text(ok(http.get("/v1/sessions/s/scenario"))["yaml"], "utf-8")
    with ScenarioFiles([file]) as scenarios:
        path = start(http, agent="clerk", scenarios=[each.body for each in scenarios])
    ended(http, path)
    assert ok(http.get(f"{path}/summary"))["runs"] == {"total": 1, "passed": 1}, results(http, path)


def test_only_a_session_of_ones_own_with_an_answer_becomes_a_scenario(site, api, http):
    ask(api)
    with site.client(site.new_key(unique("other"))) as other:
        ok(other.get("/v1/sessions/s/scenario"), 404)
    api.patch("empty", metadata={})
    assert ok(http.get("/v1/sessions/empty/scenario"), 409)["error"]["code"] == "nothing_answered"


def test_the_same_request_from_two_clients_at_once_makes_one_whole_replay(site, http, scope):
    ok(http.post("/v1/import", json={"conversations": [conversation(str(n), "hi", "x") for n in range(30)]}))

    def ask_for_it(_):
        with site.client(Turnlane_Scope=scope, Idempotency_Key="once") as own:
            return ok(own.post("/v1/replays", json={"agent": "moved", "sessions": {}}))["id"]

    with ThreadPoolExecutor() as pool:
        (replay_id,) = set(pool.map(ask_for_it, range(6)))
    assert ended(http, f"/v1/replays/{replay_id}")["completed"] == 30
