from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engines.attempts import calling, result, user
from tests.support.api import Api, error_of, ok, path, unique
from tests.support.waiting import wait_until
from turnlane.core.errors import InvalidRequest
from turnlane.features.sessions.types import Session
from turnlane.features.turns.types import Turn
from turnlane.sdk import AgentHarness


@pytest.mark.slow
def test_the_rules_dialogue_survives_a_restart_and_stays_in_its_session(make_stack):
    stack = make_stack(private=True)
    api = Api(stack)
    assert api.chat("alice", "我叫李明") == "你好 李明！我已记住你。"
    assert api.chat("alice", "我住在上海") == "好的，你住在上海。"

    for process in (stack.web, stack.workers[0]):
        process.kill()
    stack.postgres.restart()
    stack.redis.restart()
    stack.start_web()
    stack.start_worker()

    assert api.chat("alice", "你还记得我吗？") == "李明，我在听，请继续说。"
    assert api.chat("bob", "你还记得我吗？") == "请告诉我你的名字或你住在哪里，我才能记住。"


def test_unawaited_turns_on_two_workers_are_stored_once_and_in_order(api):
    sessions = [unique() for _ in range(20)]
    with ThreadPoolExecutor(20) as pool:
        turns = list(pool.map(lambda session: [api.submit(session, f"m{n}") for n in range(10)], sessions))
    workers = {api.wait(submitted[-1])["worker"] for submitted in turns}

    assert len(workers) == 2
    for session in sessions:
        assert api.texts(session) == [text for n in range(10) for text in (f"m{n}", f"{2 * n}: m{n}")]
        assert api.session(session)["state"] == {"turns": 10}


def test_concurrent_first_submits_make_one_session_with_no_gap(api, session):
    with ThreadPoolExecutor(16) as pool:
        turns = list(pool.map(lambda n: api.submit(session, f"m{n}"), range(32)))
    turns.sort(key=lambda turn: turn["seq"])
    api.wait(turns[-1])
    assert [turn["seq"] for turn in turns] == list(range(1, 33))
    assert api.texts(session)[::2] == [turn["input"][0]["content"] for turn in turns]


def test_a_submit_answers_202_with_the_turn_and_where_to_poll(api, session):
    response = api.post(session, "hi", metadata={"b": 1, "a": 10**30})
    turn = ok(response, 202)
    assert response.headers["Location"] == f"/v1/turns/{turn['id']}"
    assert (turn["status"], turn["output"], turn["finished_at"]) == ("queued", None, None)

    ended = api.wait(turn)
    assert list(ended["metadata"].items()) == [("b", 1), ("a", 10**30)]
    assert ended["output"] == [{"role": "assistant", "content": "0: hi"}]
    assert ended.keys() == Turn.model_fields.keys()
    assert api.session(session).keys() == Session.model_fields.keys()


def test_a_wait_that_runs_out_gives_the_turn_as_it_is(api, session, gate):
    turn = ok(api.post(session, f"gate {gate}", wait=0.2), 202)
    wait_until(lambda: api.runs(turn))
    assert ok(api.http.get(f"/v1/turns/{turn['id']}?wait=0.1"), 200)["status"] == "running"
    assert api.submit(session, "next")["waiting_for"] == "earlier_turn"
    api.open_gate(gate)


def test_an_idempotency_key_gives_the_first_turn_again(api, session):
    with ThreadPoolExecutor(8) as pool:
        turns = list(pool.map(lambda n: api.submit(session, "once", key="k", metadata={"try": n}), range(8)))
    assert len({turn["id"] for turn in turns}) == 1
    assert api.chat(session, "once", key="k") == "0: once"
    assert api.submit(session, "after")["seq"] == 2


def test_an_idempotency_key_refuses_another_request(api, session):
    api.chat(session, "one", key="k")
    headers = {"Idempotency-Key": "k"}
    for response in (
        api.post(session, "two", key="k"),
        api.http.post(path(session, "/fork"), headers=headers),
        api.http.post(
            path(session, "/messages"),
            headers=headers,
            json={"messages": [{"role": "user", "content": "one"}]},
        ),
    ):
        assert error_of(response, 409)["code"] == "idempotency_conflict"
    assert api.chat(unique(), "two", key="k") == "0: two"


def test_an_engines_exception_fails_only_its_own_turn(api, session):
    turns = [api.submit(session, text) for text in ("before", "raise the-secret-word", "after")]
    assert [api.wait(turn)["status"] for turn in turns] == ["completed", "failed", "completed"]
    assert "the-secret-word" in api.get(turns[1])["error"]["message"]
    assert api.texts(session) == ["before", "0: before", "after", "2: after"]
    assert api.session(session)["state"] == {"turns": 2}
    assert turns[1]["id"] in [turn["id"] for turn in ok(api.http.get("/v1/turns?status=failed"))["data"]]

    logs = api.stack.logs()
    assert any(turns[1]["id"] in line and session in line for line in logs.splitlines())
    assert "the-secret-word" not in logs
    assert api.stack.key not in logs


def test_a_cancelled_turn_adds_nothing_and_the_next_one_runs(api, session, gate):
    running = api.start(session, f"gate {gate}")
    queued, last = api.submit(session, "skip me"), api.submit(session, "last")
    assert [turn["id"] for turn in ok(api.http.get("/v1/turns?status=queued&limit=2"))["data"]] == [
        last["id"],
        queued["id"],
    ]
    assert api.cancel(queued)["status"] == api.cancel(running)["status"] == "cancelled"
    assert api.wait(last)["output_text"] == "0: last"
    assert api.cancel(last)["status"] == "completed"


def test_a_retry_submits_the_input_once_however_often_it_is_asked(api, session, gate):
    first = api.cancel(api.start(session, f"gate {gate}"))
    api.open_gate(gate)
    again = [ok(api.http.post(f"/v1/turns/{first['id']}/retry?wait=60"), 200) for _ in range(2)]
    assert again[0] == again[1]
    assert (again[0]["seq"], again[0]["root_id"], again[0]["status"]) == (2, first["id"], "completed")
    assert error_of(api.http.post(f"/v1/turns/{again[0]['id']}/retry"), 409)["code"] == "not_retryable"


def test_a_session_keeps_its_agent_until_a_handoff(api, session):
    api.chat(session, "one", agent="other")
    assert api.run(session, "two")["agent"] == "other"
    assert error_of(api.post(session, "three", agent="rules"), 409)["code"] == "agent_mismatch"
    assert api.run(session, "three", agent="scripted", handoff=True)["output_text"] == "4: three"
    assert api.session(session)["agent"] == "scripted"


def test_a_result_after_a_users_message_fares_alike_on_the_server_and_in_the_harness(api, session):
    def reply(turn):
        return f"{len(turn.history)}: {turn.text}" if turn.history else [calling("a")]

    harness = AgentHarness(reply)
    harness.chat(session, "hi")
    called = {"messages": [user("hi"), calling("a")]}
    ok(api.http.post(path(session, "/messages"), json=called, params={"wait": 80}), 200)

    given = [user("and then"), result("a")]
    # Models refuse a result that does not follow its call, so the agent gets this one as a note.
    expected = "3: and then\n[Result of tool call a]\nok"
    assert (api.chat(session, given), harness.chat(session, given)) == (expected, expected)

    # The call is no longer open.
    with pytest.raises(InvalidRequest) as refused:
        harness.chat(session, given)
    assert error_of(api.post(session, given), 400) == refused.value.to_dict()


def test_an_unknown_agent_is_refused_and_creates_no_session(api, session):
    assert '"scripted"' in error_of(api.post(session, "hi", agent="scriptd"), 400)["message"]
    assert error_of(api.post(session, "hi", agent="private"), 400)["code"] == "unknown_agent"
    assert api.http.get(path(session)).status_code == 404


@pytest.mark.parametrize("what", ["messages", "turns"])
@pytest.mark.parametrize("order", ["asc", "desc"])
def test_pages_cover_a_list_exactly_once(api, session, what, order):
    for n in range(5):
        api.chat(session, f"m{n}")
    whole = [item["id"] for item in ok(api.http.get(path(session, f"/{what}")))["data"]]
    paged, params = [], {"limit": 2, "order": order}
    while True:
        page = ok(api.http.get(path(session, f"/{what}"), params=params))
        paged += [item["id"] for item in page["data"]]
        if not page["has_more"]:
            break
        params["after"] = page["last_id"]
    assert len(whole) == (10 if what == "messages" else 5)
    assert paged == (whole if order == "asc" else whole[::-1])
