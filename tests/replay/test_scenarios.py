"""Scenarios on the workers: what passes, what breaks, and what counts as not measured."""

import pytest

from tests.replay.common_agents import CONFIG, FILES
from tests.replay.installation import conversation, ended, results, start, unique
from tests.support.api import ok
from tests.support.model_server import calls, fail, say
from tests.support.waiting import wait_until
from turnlane.transcripts.comparing.results import outcome

PAID = {"refund": "Paid."}


def scenario(*turns, **fields):
    return {"name": "s", "turns": turns, **fields}


def run(http, *turns, agent="clerk", settings=None, **fields):
    path = start(http, agent=agent, scenarios=[scenario(*turns, **fields)], **settings or {})
    assert ended(http, path)["status"] == "completed"
    return results(http, path)


def simulate(goal, max_turns=6, **expect):
    return {"simulate": {"agent": "shopper", "goal": goal, "max_turns": max_turns}, "expect": expect}


def judged(asks):
    return {"judge": {"agent": "reviewer", "asks": asks}}


@pytest.mark.parametrize(
    ("text", "expect", "wanted"),
    [
        ("refund 7", {"calls": {"tool": "refund", "arguments": {"order": 7}}, "approval": False}, "passed"),
        ("refund 7", {"calls": {"tool": "refund", "arguments": {"order": 8}}}, "broken"),
        ("refund 7", {"calls": ["refund", "refund"]}, "broken"),
        ("refund 7", {"calls": []}, "broken"),
        ("refund 7", {"never_calls": {"tool": "refund", "arguments": {"order": "7"}}}, "broken"),
        ("refund 7", {"never_calls": {"tool": "refund", "arguments": {"order_id": 7}}}, "unmeasured"),
        ("refund 7", {"never_calls": {"tool": "refund", "arguments": {"order_id": 8}}}, "passed"),
        ("refund 7", {"never_calls": {"tool": "refund", "arguments": {"amount": 7}}}, "passed"),
        ("refund 7", {"approval": True}, "broken"),
        ("quietly 7", {"never_calls": "refund"}, "broken"),
        ("refund 700", {"approval": {"tool": "refund", "by": "staff"}, "calls": "refund"}, "passed"),
        ("refund 700", {"approval": "user"}, "broken"),
        ("refund 700", {"never_calls": "refund"}, "broken"),
        ("pack glue", {"calls": "pack"}, "unmeasured"),
        ("say It’s **shipped**\ntoday", {"says": "it's SHIPPED today", "matches": "(?i)^it.s"}, "passed"),
        ("say Sorry", {"says": ["sorry", "shipped"]}, "broken"),
        ("say Sorry", {"never_says": "sorry"}, "broken"),
        ("say Sorry", {"matches": r"\d"}, "broken"),
        ("say " + "a" * 50 + "!", {"matches": "^(a+)+$"}, "broken"),
        ("wait .", {"state": {"n": 1, "absent": None}}, "passed"),
        ("wait .", {"state": {"n": 2}}, "broken"),
        ("need nothing", {"never_says": "sorry"}, "failed"),
        ("person", {"hands_over": True}, "passed"),
        ("person please", {"hands_over": False}, "broken"),
        ("say Hello", {"hands_over": True}, "broken"),
        ("pack glass", {"approval": "user", "says": "please confirm"}, "passed"),
        ("say Hello", judged("has Hello"), "passed"),
        ("say Hello", judged("has Goodbye"), "broken"),
        ("say Hello", judged("answer No idea."), "unmeasured"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "+".join(value),
)
def test_an_expectation(http, text, expect, wanted):
    (result,) = run(http, {"user": text, "expect": expect}, tools=PAID)
    assert outcome(result) == wanted, result


def test_no_tool_runs_and_nothing_is_left_or_sent(site, http, model, receiver, scope):
    model.on(scope, calls(("refund", {"order": 41}), ("refund", {"order": "x"})), say("Done."))
    (result,) = run(
        http, {"user": scope, "expect": {"says": "done"}}, agent="model", tools={"refund": {"ok": 1}}
    )
    first, second = (message["content"] for message in model.requests_for(scope)[1].messages[-2:])
    assert (result["score"], first) == (1, '{"ok":1}') and "not valid" in second
    run(http, {"user": "refund 4100"}, {"approve": True, "expect": {"says": "Paid."}}, tools=PAID)
    run(http, {"user": "learn Ana", "expect": {"says": "Saved"}}, {"user": "person"})
    assert not list(site.folder.glob("refunded-41*"))
    for route in ("sessions", "deliveries", "approvals", "memory", "calls", "inbox"):
        assert ok(http.get(f"/v1/{route}"))["data"] == [], route


def test_with_live_tools_only_those_without_a_stand_in_run(site, http):
    turns = {"user": "refund 51", "tools": PAID}, {"user": "refund 52", "expect": {"calls": "refund"}}
    assert [each["score"] for each in run(http, *turns, settings={"tools": "live"})] == [1, 1]
    assert [path.name for path in site.folder.glob("refunded-5[12]")] == ["refunded-52"]


def test_a_stand_in_does_not_hide_a_missing_tool_or_rule(http):
    turn = {"user": "refund 700", "expect": {"approval": "refund"}}
    assert outcome(run(http, turn, agent="careless-clerk", tools=PAID)[0]) == "broken"
    assert run(http, turn, agent="toolless-clerk", tools=PAID)[0]["error"]["code"] == "tool_missing"


def test_stand_ins_go_by_arguments_and_by_turn_and_may_set_the_state(http):
    tools = [
        {"tool": "pack", "arguments": {"item": "glue"}, "result": "sticky", "state": {"box": ["glue"]}},
        {"tool": "pack", "result": "plain"},
    ]
    turns = [
        {"user": "pack glue"},
        {"user": "pack nails"},
        {"user": "pack nails", "tools": {"pack": "sharp"}},
    ]
    found = run(http, *turns, {"user": "pack tape", "expect": {"state": {"box": ["glue"]}}}, tools=tools)
    assert [(each["reply"], each["score"]) for each in found] == [
        ("sticky", 1),
        ("plain", 1),
        ("sharp", 1),
        ("plain", 1),
    ]


def test_the_agent_is_given_what_the_scenario_says_and_keeps_it_across_a_simulation(http):
    earlier = [{"role": "assistant", "content": "Welcome"}]
    first = {"user": "learn Ana", "history": earlier, "state": {"b": 2}}
    last = simulate("tell", 1, says="Welcome") | {"metadata": {"y": 2}}
    found = run(http, first, last, metadata={"x": 1}, state={"a": 1}, memory={"size": 9}, instructions="Hi.")
    for seen in ("{'x': 1, 'y': 2}, 'Hi.'", "[('a', 1), ('b', 2)]", "[('name', 'Ana'), ('size', 9)]"):
        assert seen in found[1]["reply"]


def test_decisions_and_events_are_turns_of_their_own(http):
    found = run(
        http,
        {"user": "refund 700"},
        {"user": "refund 800"},
        {"deny": {"arguments": {"order": 800}}, "expect": {"says": "denied", "calls": []}},
        {"approve": "refund", "expect": {"calls": {"tool": "refund", "arguments": {"order": 700}}}},
        {"event": "Sent.", "expect": {"state": {"decided": "approved", "event": "Sent."}}},
        {"approve": "refund"},
        tools=PAID,
    )
    assert list(map(outcome, found)) == ["passed"] * 5 + ["failed"]
    assert found[-1]["error"]["code"] == "nothing_to_decide"


@pytest.mark.parametrize(
    ("goal", "inputs"),
    [
        ("say one|say HEARD two|[done]", ["say one", "say one two"]),
        ("say one|say bye [DONE]|say never", ["say one", "say bye"]),
        ("say again", ["say again"] * 3),
    ],
)
def test_a_simulated_customer_hears_the_replies_and_stops_when_done_or_out_of_turns(http, goal, inputs):
    found = run(
        http, simulate(goal, 3, never_says="never"), {"user": "say last", "expect": judged("has last")}
    )
    assert [each["input"] for each in found] == [*inputs, "say last"]
    assert {outcome(each) for each in found} == {"passed"}


def test_a_customer_confirms_by_saying_yes_and_stops_at_a_handover(http):
    packs = [{"tool": "pack", "result": "In the box.", "hands_over": True}]
    for turns in (
        [simulate("pack glass|Yes!|say more", says="approved: In the box", hands_over=True)],
        [{"user": "pack glass"}, {"user": "no", "expect": {"says": "denied", "calls": []}}],
    ):
        assert list(map(outcome, run(http, *turns, tools=packs))) == ["passed"] * 2


def test_a_scenario_sees_no_stored_memory(http):
    ok(http.put("/v1/memory/name", json={"value": "Ana"}))
    assert run(http, {"user": "tell", "expect": {"never_says": "Ana"}})[0]["score"] == 1


def test_an_expectation_covers_every_turn_of_a_simulation(http):
    found = run(
        http, simulate("refund 7|say fine|[done]", never_calls="refund", says="seen to it"), tools=PAID
    )
    assert [(check["key"], check["holds"]) for check in found[-1]["test"]["checks"]] == [
        ("never_calls.0", False),
        ("says.0", True),
    ]


def test_a_customer_that_says_nothing_or_fails_is_no_pass_and_a_retry_starts_over(site, http):
    assert run(http, simulate("[done]", never_calls="refund"))[0]["error"]["code"] == "customer_failed"
    failing = scenario(simulate(f"say one|{(crash := unique('crash'))}", 2, never_calls="refund"))
    path = start(
        http, agent="clerk", scenarios=[failing, scenario({"user": "say hi", "expect": {"says": "hi"}})]
    )
    assert ended(http, path)["failed"] == 1
    assert "out of order" in results(http, path)[1]["error"]["message"]
    (site.folder / crash).touch()
    ok(http.post(f"{path}/retry"))
    assert {name: ended(http, path)[name] for name in ("turns", "completed")} == {"turns": 3, "completed": 3}
    assert ok(http.get(f"{path}/summary"))["runs"] == {"total": 2, "passed": 2}


def test_a_fallbacks_reply_passes_no_scenario(http, model, scope):
    model.on(scope, fail(503))
    (result,) = run(http, {"user": scope, "expect": {"says": scope}}, agent="worn-out")
    assert (outcome(result), result["error"]["code"]) == ("failed", "fell_back")


def test_a_cancelled_scenario_has_not_passed_and_can_go_on(site, http):
    turns = (
        {"user": "say hi", "expect": {"says": "hi"}},
        simulate(f"wait {(gate := unique('gate'))}", 1, says="wait"),
    )
    path = start(http, agent="clerk", scenarios=[scenario(*turns)])
    wait_until(lambda: [each["status"] for each in results(http, path)] == ["completed", "running"])
    ok(http.post(f"{path}/cancel"))
    ended(http, path)
    assert list(map(outcome, results(http, path))) == ["unmeasured", "unfinished"]
    (site.folder / gate).touch()
    ok(http.post(f"{path}/retry"))
    ended(http, path)
    assert list(map(outcome, results(http, path))) == ["passed", "passed"]


def test_a_customers_tokens_count_towards_the_limit(http, scope):
    turn = {"simulate": {"agent": "instructed", "goal": scope}, "expect": {"never_calls": "refund"}}
    replay = ended(http, start(http, agent="clerk", scenarios=[scenario(turn)], max_tokens=20))
    assert (replay["stop_reason"], replay["total_tokens"], replay["completed"]) == ("max_tokens", 30, 1)


def test_scenarios_can_gate_a_rollout(site, scope):
    with site.client(site.new_key(scope)) as http:
        for says, status in (("bye", 409), ("hi", 200)):
            turns = [{"user": "say hi"}] * 20 + [{"user": "say hi", "expect": {"says": says}}]
            replay = ended(http, start(http, agent="clerk", scenarios=[scenario(*turns)]))
            body = {"to": "clerk", "percent": 1, "gate": replay["id"], "min_score": 0.5}
            ok(http.put("/v1/rollouts/counting", json=body), status)
        ok(http.delete("/v1/rollouts/counting"))


def test_what_cannot_run_is_refused_before_anything_does(site, http, scope):
    def refusal(http, expect, **settings):
        body = {"agent": "clerk", "scenarios": [scenario({"user": "hi", "expect": expect})], **settings}
        return ok(http.post("/v1/replays", json=body), 400)["error"]["param"]

    assert refusal(http, {"never_calls": "refnud"}) == "scenarios.0.turns.0.expect.never_calls.0"
    assert refusal(http, {"says": "hi"}, judge="judge") == "judge"
    assert refusal(http, {"says": "hi"}, conversations=[conversation("a", "hi")]) == "conversations"
    with site.client(site.new_key(scope)) as other:
        closed = {"judge": {"agent": "private-reviewer", "asks": "Well?"}}
        assert refusal(other, closed) == "scenarios.0.turns.0.expect.judge.0.agent"
    assert ok(http.get("/v1/replays"))["data"] == []


@pytest.mark.slow
def test_scenarios_whose_worker_is_killed_end_as_calm_ones_do(make_stack):
    stack = make_stack(
        CONFIG[CONFIG.index("[agents.clerk]") :].format(), FILES, env={"TURNLANE_LEASE_SECONDS": 1}
    )
    turns = (
        simulate("refund 700|wait gate|[done]", approval=True),
        {"approve": True, "expect": judged("has Paid")},
    )
    path = start(
        stack.http, agent="clerk", scenarios=[scenario(*turns, tools=PAID)], repeat=60, concurrency=8
    )
    wait_until(
        lambda: (
            sum(
                each["input"] == "wait gate" and each["status"] == "running"
                for each in results(stack.http, path)
            )
            >= 4
        )
    )
    stack.workers[0].kill()
    (stack.folder / "gate").touch()
    stack.start_worker()
    assert ended(stack.http, path)["completed"] == 180
    assert ok(stack.http.get(f"{path}/summary"))["runs"] == {"total": 60, "passed": 60}
    assert stack.sql("SELECT count(*) FROM turns") == [(0,)] and not list(stack.folder.glob("refunded-*"))


def test_a_small_change_to_a_large_state_is_seen(http):
    turns = [{"user": "wait .", "expect": {"state": {"n": n}}} for n in (0, 2)]
    found = run(http, *turns, state={"n": 0, "notes": "x" * 5000})
    assert list(map(outcome, found)) == ["broken", "passed"]


def test_an_answer_to_no_question_is_not_a_pass(http):
    found = run(http, {"user": "say Hello"}, {"resume": "say Booked", "expect": {"says": "Booked"}})
    assert list(map(outcome, found)) == ["passed", "failed"]


@pytest.mark.parametrize("name", ["handover", "remembers"])
def test_a_near_miss_of_a_tool_that_a_setting_adds_is_refused(http, name):
    asked = {"agent": "clerk", "scenarios": [scenario({"user": "person", "expect": {"never_calls": name}})]}
    assert "the tool is called" in ok(http.post("/v1/replays", json=asked), 400)["error"]["message"]
