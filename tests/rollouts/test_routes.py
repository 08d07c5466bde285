import time

import pytest

from tests.support.api import Api, error_of, ok, unique
from tests.support.waiting import wait_until
from turnlane.core.errors import Overloaded
from turnlane.sdk import Client


@pytest.fixture
def stack(common_stack):
    return common_stack


@pytest.fixture
def tenant():
    return unique("tenant")


@pytest.fixture
def key(stack, tenant):
    return stack.new_key(tenant)


@pytest.fixture
def api(stack, key):
    with stack.client(key) as http:
        yield Api(stack, http)


@pytest.fixture
def client(stack, key):
    with Client(stack.url, key) as made:
        yield made


def test_a_rollout_is_its_tenants_and_needs_no_handoff(stack, api, client):
    versions = {agent["id"]: agent["versions"] for agent in ok(api.http.get("/v1/agents"))["data"]}
    before = api.run("s", "one", agent="scripted")
    client.rollouts.start("scripted", to="rules-en", percent=100)
    during = api.run("s", "two", agent="scripted")
    assert error_of(stack.http.delete("/v1/rollouts/scripted"), 404)["code"] == "rollout_not_found"
    assert [arm.turns for arm in client.rollouts.stop("scripted").arms] == [0, 1]
    after = api.run("s", "three")
    assert [(turn["served_by"], [turn["agent_version"]]) for turn in (before, during, after)] == [
        (name, versions[name]) for name in ("scripted", "rules-en", "scripted")
    ]
    assert [(each.to, each.status) for each in client.rollouts.list()] == [("rules-en", "stopped")]
    assert client.rollouts.samples("scripted").data
    assert {row.agent: row.turns for row in client.usage("agent")} == {"scripted": 2, "rules-en": 1}


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"to": "nobody"}, "to"),
        ({"to": "scripted"}, "to"),
        ({"percent": 101}, "percent"),
        ({"max_failure_rate": 5}, "max_failure_rate"),
        ({"min_score": 0.5}, "min_score"),
    ],
)
def test_a_bad_rollout_is_refused(api, change, param):
    answer = api.http.put("/v1/rollouts/scripted", json={"to": "rules", "percent": 5} | change)
    assert error_of(answer, 400)["param"] == param


def test_the_gate_takes_only_a_clean_replay_of_the_version_that_is_served(stack, api, tenant):
    def replay(text, recorded, agent="scripted"):
        messages = [{"role": "user", "content": text}, {"role": "assistant", "content": recorded}]
        made = ok(
            api.http.post("/v1/replays", json={"agent": agent, "conversations": [{"messages": messages}]})
        )
        wait_until(lambda: ok(api.http.get(f"/v1/replays/{made['id']}"))["finished_at"])
        return made["id"]

    def put(**body):
        return api.http.put("/v1/rollouts/rules", json={"to": "scripted", "percent": 10} | body)

    good = replay("say a b", "a b")
    for gate, why in [
        (replay("say a b", "a c"), "score is 0.500"),
        (replay("raise no", "a"), "1 of the replay's 1 turns failed"),
        (replay("hi", "a", "rules-en"), 'ran "rules-en"'),
    ]:
        assert why in error_of(put(gate=gate, min_score=0.9), 409)["message"]
    error_of(api.http.get("/v1/rollouts/rules"), 404)
    error_of(stack.http.put("/v1/rollouts/rules", json={"to": "scripted", "percent": 1, "gate": good}), 404)
    ok(put(gate=good, min_score=1))
    assert ok(put(percent=20))["gate"] == good
    assert "is under 1" in error_of(put(percent=100, gate=replay("say a b", "a c")), 409)["message"]
    assert ok(put(percent=20, gate=good))["min_score"] == 1

    stack.sql("UPDATE rollouts SET gate_version = 'old' WHERE tenant = %s", [tenant])
    stack.sql(
        "UPDATE replay_turns SET agent_version = 'old' WHERE replay_pk = (SELECT pk FROM replays WHERE id = %s)",
        [good],
    )
    assert "Version old" in error_of(put(percent=30), 409)["message"]
    assert "ran version old" in error_of(put(gate=good), 409)["message"]
    ok(put(percent=5))
    assert ok(put(percent=30, gate=None))["min_score"] is None


def test_feedback_comes_from_a_key_or_from_the_sessions_browser(stack, api, client):
    turn, other = api.run("s", "hi", agent="scripted"), api.run("other", "hi", agent="scripted")
    path = f"/v1/turns/{turn['id']}/feedback"
    assert turn["feedback"] is None
    assert client.turns.feedback(turn["id"], "up", "A note by staff").feedback.comment == "A note by staff"
    error_of(stack.http.put(path, json={"rating": "down"}), 404)
    assert error_of(api.http.put(path, json={"rating": "meh"}), 400)["param"] == "rating"

    with stack.client(ok(api.http.post("/v1/sessions/s/tokens", json={}))["token"]) as page:
        assert ok(page.get(f"/v1/turns/{turn['id']}"))["feedback"] == {"rating": "up", "comment": None}
        ok(page.put(path, json={"rating": "down", "comment": "Wrong"}))
        error_of(page.put(f"/v1/turns/{other['id']}/feedback", json={"rating": "down"}), 404)
    assert api.get(turn)["feedback"] == {"rating": "down", "comment": "Wrong"}
    draft = {"sessions": {"feedback": "down"}, "start": False}
    assert ok(api.http.post("/v1/replays", json=draft))["conversations"] == 1
    assert client.turns.feedback(turn["id"], None).feedback is None

    running = api.submit("s", "gate never")
    assert error_of(api.http.put(f"/v1/turns/{running['id']}/feedback", json={"rating": "up"}), 409)
    api.cancel(running)


def test_only_an_operator_sees_other_tenants_usage(stack, api, tenant):
    api.run("s", "hi", agent="scripted")
    error_of(api.http.get("/v1/usage?group_by=tenant"), 403)
    assert error_of(api.http.get("/v1/usage?group_by=colour"), 400)["param"] == "group_by"
    rows = ok(stack.http.get("/v1/usage?group_by=tenant,day&since=2020-01-01&limit=1000"))["data"]
    assert [row["turns"] for row in rows if row["tenant"] == tenant] == [1]


def test_a_used_up_budget_refuses_every_way_in_and_is_not_retried(stack, api, client, tenant):
    stack.sql("UPDATE tenants SET budget = 1 WHERE name = %s", [tenant])
    stack.sql(
        "INSERT INTO usage_log (tenant, scope, at, agent, status, replay, model_calls, cost) "
        "VALUES (%s, '', now(), 'scripted', 'completed', false, 1, 1.5)",
        [tenant],
    )
    began = time.monotonic()
    with pytest.raises(Overloaded, match="budget"):
        client.chat("s", "hi")
    assert time.monotonic() - began < 20, "The client tried again until its 30 seconds were up."
    replay = {"conversations": [{"messages": [{"role": "user", "content": "hi"}]}]}
    for path, body in [("/v1/responses", {"model": "scripted", "input": "hi"}), ("/v1/replays", replay)]:
        assert error_of(api.http.post(path, json=body), 429)["code"] == "budget_exceeded"
    assert ok(api.http.get("/v1/replays"))["data"] == []
    assert (client.budget().budget, client.budget().spent) == (1, 1.5)
    assert (
        f'turnlane_cost_dollars_total{{agent="scripted",model="",tenant="{tenant}"}} 1.5'
        in stack.http.get("/metrics").text
    )


def test_the_metrics_count_tokens_from_the_usage_totals(stack, tenant):
    stack.sql(
        "INSERT INTO usage_log (tenant, scope, at, agent, status, replay, input_tokens) "
        "VALUES (%(name)s, '', now(), %(name)s, 'failed', false, 7)",
        {"name": tenant},
    )
    assert (
        f'turnlane_input_tokens_total{{agent="{tenant}",status="failed"}} 7.0'
        in stack.http.get("/metrics").text
    )
