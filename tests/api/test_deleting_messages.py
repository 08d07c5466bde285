import pytest

from tests.support.api import error_of, ok, path, unique
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.sdk import Client

TABLES = ("sessions", "messages", "turns", "steps", "deliveries", "replay_conversations", "replay_turns")


@pytest.fixture
def secret():
    return unique("secret")


def holders(api, secret):
    return [name for name in TABLES if api.stack.sql(f"SELECT 1 FROM {name} t WHERE t::text ~ '{secret}'")]


def delete(api, session, row):
    return api.http.delete(path(session, f"/messages/{row['id']}"))


def test_a_message_leaves_every_turn_of_a_chain_of_interrupts(api, session, gate, secret):
    with Receiver() as receiver:
        api.start(session, secret + f";gate {gate}", callback_url=receiver.url)
        for text in ("two", "three"):
            api.start(session, text, on_busy="interrupt", callback_url=receiver.url)
        last = api.submit(session, "say done", on_busy="interrupt")
        api.open_gate(gate)
        api.wait(last)
        first = api.rows(session)[0]
        assert ok(delete(api, session, first)) == {"id": first["id"], "object": "message", "deleted": True}
    assert (holders(api, secret), api.texts(session)) == ([], ["two", "three", "say done", "done"])
    assert error_of(delete(api, session, first), 404)["code"] == "message_not_found"


def test_a_message_leaves_the_turn_that_was_retried_and_the_one_that_was_regenerated(
    api, session, gate, secret
):
    cancelled = api.cancel(api.start(session, f"{secret};gate {gate};say done"))
    api.open_gate(gate)
    retried = ok(api.http.post(f"/v1/turns/{cancelled['id']}/retry?wait=60"))
    ok(api.http.post(path(session, "/turns?wait=60"), json={"replaces": retried["id"]}))
    Client(api.stack.url, api.stack.key).sessions.delete_message(session, api.rows(session)[0]["id"])
    assert (holders(api, secret), api.chat(session, "next")) == ([], "1: next")


def test_a_session_leaves_its_replays_with_the_message(api, session, secret):
    with api.stack.client(Turnlane_Scope=unique()) as http:
        own = type(api)(api.stack, http)
        own.chat(session, f"{secret};say ok"), own.chat("other", "stays")
        replay = f"/v1/replays/{ok(http.post('/v1/replays', json={'sessions': {}}))['id']}"
        wait_until(lambda: ok(http.get(replay))["status"] == "completed")
        assert "replay_turns" in holders(api, secret)
        ok(delete(own, session, own.rows(session)[0]))
        assert holders(api, secret) == []
        assert [each["input"] for each in ok(http.get(f"{replay}/results"))["data"]] == ["stays"]


def test_a_running_turn_and_an_id_that_cannot_exist_are_refused(api, session, gate):
    api.chat(session, "one")
    turn = api.start(session, f"gate {gate}")
    assert error_of(delete(api, session, api.rows(session)[0]), 409)["code"] == "session_busy"
    api.cancel(turn)
    assert delete(api, session, {"id": "msg_%00"}).status_code in (400, 404)
    assert len(api.rows(session)) == 2
