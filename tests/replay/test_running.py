"""What the agent sees in a replay, and how a replay is stopped and continued."""

import pytest

from tests.replay.common_agents import CONFIG, FILES
from tests.replay.installation import (
    asking,
    conversation,
    ended,
    replayed,
    results,
    start,
    unique,
)
from tests.support.model_server import calls, say
from tests.support.waiting import wait_until
from turnlane.config.agents import Agent, Config, DedalusAgent
from turnlane.config.settings import Settings
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import Owner
from turnlane.features.replays.drafts import create_replay
from turnlane.queue.backend import Backend

REFUND = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}


def replies(found):
    return [result["reply"] for result in found]


def refunding(text):
    messages = [
        {"role": "user", "content": text},
        {"role": "assistant", "content": None, "tool_calls": [REFUND]},
        {"role": "tool", "tool_call_id": "c", "content": "recorded refund"},
        {"role": "assistant", "content": "Done."},
    ]
    return {"id": "refund", "messages": messages, "tools": [{"name": "refund"}]}


def test_in_live_mode_the_agents_own_replies_build_the_history(http):
    found = replayed(http, asking("a", "x", "y"), {"id": "silent", "messages": []}, asking("b", "z"))
    assert replies(found) == ["x|1||True", "y|2|x/x|1||True|True", "z|1||True"]
    assert [(r["conversation"], r["turn"], r["recorded"]) for r in found] == [
        ("a", 1, "re x"),
        ("a", 2, "re y"),
        ("b", 1, "re z"),
    ]
    assert http.get("/v1/sessions").json()["data"] == []


def test_in_recorded_mode_each_turn_sees_the_recording_even_after_a_failure(http):
    chat = asking("a", "need it", "y")
    chat["messages"].insert(0, {"role": "assistant", "content": "Welcome"})
    first, second = replayed(http, chat, mode="recorded")
    assert (first["status"], first["reply"], first["similarity"]) == ("failed", None, None)
    assert second["reply"] == "y|1|Welcome/need it/re need it|True"


def test_the_agents_instructions_replace_recorded_system_messages(http, model):
    for agent, system in (("instructed", "The agent's own."), ("model", "Recorded.")):
        chat = asking("a", text := unique("hello"))
        chat["messages"].insert(0, {"role": "system", "content": "Recorded."})
        replayed(http, chat, agent=agent)
        assert [message["content"] for message in model.requests_for(text)[0].messages] == [system, text]


def test_a_tool_call_gets_the_recorded_result_or_an_error_and_nothing_runs(site, http, model, receiver):
    model.on(
        text := unique("refund"), calls(("refund", '{ "order":7 }'), ("refund", {"order": 8})), say("Done.")
    )
    (result,) = replayed(http, refunding(text), agent="model")
    answers = [message["content"] for message in model.requests_for(text)[1].messages[-2:]]
    assert answers[0] == "recorded refund" and answers[1].startswith("Error")
    assert (result["similarity"], result["tools_match"], result["equal"]) == (1, False, False)
    assert not list(site.folder.glob("refunded-[78]"))
    assert http.get("/v1/deliveries").json()["data"] == []


def test_a_call_made_a_turn_late_still_gets_its_recorded_result(http, model):
    chat = refunding("Refund it")
    chat["messages"] += asking("", text := unique("now"))["messages"]
    model.on(text, calls(("refund", {"order": 7})), say("Done."))
    replayed(http, chat, agent="model")
    assert model.requests_for(text)[1].messages[-1]["content"] == "recorded refund"


def test_a_files_tools_are_offered_to_an_agent_that_lacks_them(http, model):
    model.on(text := unique("refund"), calls(("refund", {"order": 7})), say("Done."))
    (result,) = replayed(http, refunding(text), agent="instructed")
    assert [tool["function"]["name"] for tool in model.requests_for(text)[0].body["tools"]] == ["refund"]
    assert result["tools_match"] is True


def test_live_tools_run_when_asked_for(site, http, model):
    model.on(text := unique("refund"), calls(("refund", {"order": 9})), say("Done."))
    replayed(http, refunding(text), agent="model", tools="live")
    assert (site.folder / "refunded-9").exists()


def test_a_retry_runs_only_the_failed_turns_with_their_history_and_state(site, http):
    first, needy, last = unique("a"), f"need {unique('f')}", unique("c")
    path = start(http, asking("a", first, needy, last))
    assert ended(http, path)["failed"] == 1
    before = results(http, path)
    (site.folder / needy.split()[1]).touch()
    http.post(f"{path}/retry").raise_for_status()
    replay, after = ended(http, path), results(http, path)
    assert (replay["status"], replay["completed"], replay["failed"]) == ("completed", 3, 0)
    assert after[1]["reply"] == f"{needy}|2|{first}/{before[0]['reply'][:12]}|True"
    assert (after[0], after[2]) == (before[0], before[2])
    called = (site.folder / "calls").read_text().splitlines()
    assert [called.count(text) for text in (first, needy, last)] == [1, 1, 1]


def test_concurrency_limits_conversations_and_a_cancelled_replay_can_go_on(site, http):
    gate = unique("gate")
    path = start(http, *(asking(str(n), "x", f"wait {gate}") for n in range(5)), concurrency=2)
    wait_until(
        lambda: [r["status"] for r in results(http, path)] == ["completed", "running"] * 2 + ["queued"] * 6
    )
    assert http.get(path).json()["completed"] == 2
    assert http.post(f"{path}/retry").status_code == 409
    http.post(f"{path}/cancel").raise_for_status()
    assert ended(http, path)["status"] == "cancelled"
    assert [r["status"] for r in results(http, path)] == ["completed", "cancelled"] * 2 + ["cancelled"] * 6
    (site.folder / gate).touch()
    http.post(f"{path}/retry").raise_for_status()
    assert ended(http, path)["completed"] == 10
    assert replies(results(http, path)) == ["x|1||True", f"wait {gate}|2|x/x|1||True|True"] * 5


def test_a_replay_that_could_fill_every_slot_leaves_room_for_a_live_turn(site, http):
    gate = unique("gate")
    path = start(http, *(asking(str(n), f"wait {gate}") for n in range(40)), concurrency=40)
    try:
        wait_until(lambda: sum(r["status"] == "running" for r in results(http, path)) >= site.concurrency / 2)
        assert http.post("/v1/sessions/live/turns?wait=30", json={"input": "Hi"}).status_code == 200
    finally:
        (site.folder / gate).touch()
    assert ended(http, path)["completed"] == 40


def test_a_budget_stops_a_replay_and_a_larger_one_finishes_it(http, model):
    texts = [unique("turn") for _ in range(4)]
    path = start(http, asking("a", *texts), agent="model", max_tokens=30)
    replay = ended(http, path)
    assert (replay["status"], replay["stop_reason"], replay["completed"]) == ("cancelled", "max_tokens", 2)
    http.post(f"{path}/retry", json={"max_tokens": 60}).raise_for_status()
    assert ended(http, path)["status"] == "completed"
    assert [m["content"] for m in model.requests_for(texts[3])[0].messages[::2]] == texts
    summary = http.get(f"{path}/summary").json()
    assert (summary["usage"]["total_tokens"], summary["cost"]) == (60, 0.00028)


def test_a_replay_calls_back_when_it_ends(http, receiver):
    path = start(http, conversation("a", "x"), callback_url=f"{receiver.url}/{(hook := unique('hook'))}")
    (event,) = wait_until(
        lambda: [one.event for one in receiver.requests if one.path == f"/callbacks/{hook}"]
    )
    assert (event["type"], event["data"]) == ("replay.completed", http.get(path).json())
    assert http.get("/v1/deliveries").json()["data"][0]["type"] == "replay.completed"


@pytest.mark.slow
def test_a_replay_whose_workers_are_killed_gives_the_replies_of_a_calm_one(make_stack):
    config = CONFIG[CONFIG.index("[agents.counting]") : CONFIG.index("[agents.moved]")]
    stack = make_stack(config, FILES, env={"TURNLANE_LEASE_SECONDS": 1})
    chats = [asking(str(n), f"a{n}", "wait gate" if n % 5 == 4 else "b", "c") for n in range(30)]
    path = start(stack.http, *chats, concurrency=4)
    wait_until(
        lambda: (
            [r["status"] for r in results(stack.http, path) if r["input"] == "wait gate"].count("running")
            == 4
        )
    )
    stack.workers[0].kill()
    assert 0 < stack.http.get(path).json()["completed"] < 90
    (stack.folder / "gate").touch()
    stack.start_worker()
    assert ended(stack.http, path)["completed"] == 90
    assert replies(results(stack.http, path)) == replies(replayed(stack.http, *chats))
    assert stack.sql("SELECT count(*) FROM turns") == [(0,)]


def test_an_agent_whose_tools_run_at_its_provider_needs_live_tools(site):
    agents = {
        "first": Agent(engine="rules", fallback="remote"),
        "remote": DedalusAgent(engine="dedalus", model="m", mcp_servers=["shop"]),
    }
    settings = Settings(database_url=site.database_url, redis_url=site.redis_url)
    with Backend(settings, Config(agents)) as backend, pytest.raises(InvalidRequest, match="--tools live"):
        create_replay(backend, Owner("default"), {"agent": "first", "tools": "recorded"}, print, start=True)
