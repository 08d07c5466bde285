import json

import pytest
import redis

from tests.support.api import Api, error_of, ok, path, unique
from tests.support.waiting import wait_until


@pytest.fixture
def scoped(api):
    with api.stack.client(Turnlane_Scope=unique("scope")) as http:
        yield Api(api.stack, http)


def listed(api, **params):
    return [session["id"] for session in ok(api.http.get("/v1/sessions", params=params))["data"]]


def traces_of(stack, text):
    """The tables and Redis keys that hold `text`."""
    tables = stack.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'turnlane'")
    found = [
        name
        for (name,) in tables
        if stack.sql(f"SELECT 1 FROM turnlane.{name} t WHERE t::text LIKE %s", [f"%{text}%"])
    ]
    with redis.Redis.from_url(stack.redis_url) as client:
        readers = {
            b"stream": client.xrange,
            b"string": client.get,
            b"list": lambda key: client.lrange(key, 0, -1),
        }
        return found + [
            key for key in client.scan_iter() if text in str(readers.get(client.type(key), str)(key))
        ]


def test_state_is_patched_between_turns_but_not_during_one(api, session, gate):
    api.patch(session, state={"z": 1, "turns": 40}, metadata={"plan": "gold"})
    turn = api.start(session, f"gate {gate}")
    assert error_of(api.http.patch(path(session), json={"state": {}}), 409)["code"] == "session_busy"
    assert api.patch(session, metadata={"plan": "tin"})["busy"]
    api.open_gate(gate)
    api.wait(turn)
    stored = api.session(session)
    assert (list(stored["state"].items()), stored["metadata"]) == ([("z", 1), ("turns", 41)], {"plan": "tin"})


def test_sessions_are_listed_by_agent_metadata_id_and_time(scoped):
    for name, agent in (("a%", "scripted"), ("ab", "other"), ("Bc", "scripted")):
        scoped.chat(name, "hi", agent=agent)
    scoped.patch("a%", metadata={"plan": "gold", "n": 1})
    middle = scoped.session("ab")["created_at"]

    assert listed(scoped) == ["Bc", "ab", "a%"]
    assert listed(scoped, after="Bc", limit=1) == ["ab"]
    assert listed(scoped, sort="updated_at") == ["a%", "Bc", "ab"]
    assert listed(scoped, agent="other") == ["ab"]
    assert listed(scoped, metadata=json.dumps({"plan": "gold"})) == ["a%"]
    assert listed(scoped, id_prefix="a") == ["ab", "a%"]
    assert listed(scoped, id_contains="b") == ["Bc", "ab"]
    assert listed(scoped, id_contains="%") == ["a%"]
    assert listed(scoped, created_after=middle) == ["Bc", "ab"]
    assert listed(scoped, created_before=middle) == ["a%"]
    assert listed(scoped, updated_after=scoped.session("a%")["updated_at"]) == ["a%"]
    assert listed(scoped, updated_before=scoped.session("Bc")["updated_at"]) == ["ab"]


def test_a_fork_has_the_history_and_state_of_its_turn_and_outlives_its_source(api, session):
    first = api.run(session, "one")
    api.chat(session, "two")
    request = {"json": {"turn_id": first["id"]}, "headers": {"Idempotency-Key": "k"}}
    fork = ok(api.http.post(path(session, "/fork"), **request), 201)
    assert ok(api.http.post(path(session, "/fork"), **request))["id"] == fork["id"]
    assert (fork["state"], fork["forked_from"]) == (
        {"turns": 1},
        {"session_id": session, "turn_id": first["id"]},
    )
    whole = ok(api.http.post(path(session, "/fork"), json={"id": unique()}))
    assert (
        error_of(api.http.post(path(session, "/fork"), json={"id": whole["id"]}), 409)["code"]
        == "session_exists"
    )

    ok(api.http.delete(path(session)))
    assert api.chat(fork["id"], "other") == "2: other"
    assert api.chat(whole["id"], "three") == "4: three"


def test_a_fork_at_an_unfinished_turn_is_refused(api, session, gate):
    turn = api.start(session, f"gate {gate}")
    assert api.http.post(path(session, "/fork"), json={"turn_id": turn["id"]}).status_code == 409
    api.open_gate(gate)


def test_an_erase_leaves_no_text_anywhere_even_while_a_turn_runs(api, session, gate):
    secret = unique("secret")
    api.chat(session, f"say {secret}", key=secret, metadata={"note": secret})
    api.patch(session, state={"note": secret}, instructions=secret)
    running = api.start(session, f"say {secret};gate {gate};say {secret}")
    api.submit(session, secret)
    wait_until(lambda: any(isinstance(place, bytes) for place in traces_of(api.stack, secret)))

    with api.events(running) as events:
        ok(api.http.delete(path(session)))
        api.open_gate(gate)
        assert list(events)[-1].data["status"] == "cancelled"
    assert traces_of(api.stack, secret) == []
    assert api.http.get(f"/v1/turns/{running['id']}").status_code == 404
    assert api.chat(session, "hello", key=secret) == "0: hello"
    assert traces_of(api.stack, secret) == ["idempotency_keys"]


def test_erasing_a_scope_spares_the_others(api, scoped, session):
    for client in (api, scoped):
        client.chat(session, "hi")
    scoped.chat("second", "hi")
    assert api.http.delete("/v1/scope").status_code == 400
    assert ok(scoped.http.delete("/v1/scope"))["sessions"] == 2
    assert listed(scoped) == []
    assert api.texts(session) == ["hi", "0: hi"]


@pytest.mark.slow
def test_idle_sessions_expire_and_busy_ones_do_not(scoped, gate):
    busy = scoped.start("busy", f"gate {gate}")
    scoped.patch("busy", expires_at="2020-01-01T00:00:00Z")
    scoped.chat("kept", "hi")
    scoped.patch("exempt", expire_after_seconds=None)
    scoped.chat("exempt", "hi", agent="fleeting")
    scoped.chat("by agent", "hi", agent="fleeting")
    scoped.patch("by session", expire_after_seconds=0.1)

    wait_until(lambda: listed(scoped) == ["exempt", "kept", "busy"])
    assert scoped.session("kept")["expires_at"] is None
    scoped.open_gate(gate)
    wait_until(lambda: listed(scoped) == ["exempt", "kept"])
    assert scoped.runs(busy)


def test_a_fork_at_the_last_turn_has_its_state_and_not_one_that_was_set_since(api, session):
    turn = api.run(session, "one")
    api.patch(session, state={"set": "later"})
    forks = [ok(api.http.post(path(session, "/fork"), json=body)) for body in ({"turn_id": turn["id"]}, {})]
    assert [fork["state"] for fork in forks] == [{"turns": 1}, {"set": "later"}]
