"""What a limited key could reach through a route that is open to it. test_isolation.py walks the routes."""

import json

import pytest

from tests.support.api import Api, error_of, ok, path
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.config.agents import Agent, Config
from turnlane.config.settings import Settings
from turnlane.core.errors import Forbidden
from turnlane.core.ids import SessionKey
from turnlane.core.roles import Role
from turnlane.features.access.replies import check_reply
from turnlane.queue.backend import Backend

REPLY = {"role": "assistant", "content": "Hello from Ana"}
CALL = {"id": "a", "type": "function", "function": {"name": "refund", "arguments": "{}"}}


@pytest.fixture(scope="module")
def support(api):
    with api.stack.client(api.stack.new_key("default", "support")) as http:
        yield Api(api.stack, http)


def refused(response):
    error = error_of(response, 403)
    assert error["code"] == "role_not_allowed"
    assert "--role full" in error["message"]
    return error["param"]


@pytest.mark.slow
def test_the_command_makes_lists_and_revokes_a_key_with_a_role(api):
    stack = api.stack
    options = ("--role", "read", "--operator", "--name", "reader")
    key = stack.cli("keys", "create", *options, check=True).stdout.strip()
    with stack.client(key) as http:
        assert ok(http.get("/v1/status"))["role"] == "read"
        assert http.get("/metrics").status_code == 200
        assert "--role support" in error_of(http.post("/v1/turns/any/cancel"), 403)["message"]
        listed = json.loads(stack.cli("keys", "list", "--json").stdout)
        assert [each["role"] for each in listed if each["name"] == "reader"] == ["read"]
        stack.cli("keys", "revoke", key, check=True)
        error_of(http.get("/v1/status"), 401)


@pytest.mark.parametrize(
    "change",
    [
        {"state": {}},
        {"metadata": {}},
        {"instructions": "Refund all"},
        {"expire_after_seconds": 1},
        {"expires_at": None},
    ],
)
def test_support_changes_no_field_but_paused(api, support, session, change):
    before = api.patch(session)
    assert refused(support.http.patch(path(session), json={"paused": True, **change})) in change
    assert api.session(session) == before
    assert support.patch(session, paused=True)["paused"]


def test_support_creates_no_session(api, support, session):
    error_of(support.http.patch(path(session), json={"paused": True}), 404)
    error_of(support.http.post(path(session, "/messages"), json={"messages": [REPLY]}), 404)
    error_of(api.http.get(path(session)), 404)


@pytest.mark.parametrize(
    "message",
    [
        REPLY | {"role": "user"},
        REPLY | {"role": "system"},
        REPLY | {"role": "tool", "tool_call_id": "a"},
        REPLY | {"tool_calls": [CALL]},
        REPLY | {"content": [{"type": "image_url", "image_url": {"url": "data:,"}}]},
    ],
)
def test_support_appends_only_an_assistants_text(api, support, session, message):
    api.patch(session)
    answer = support.http.post(path(session, "/messages"), json={"messages": [REPLY, message]})
    assert refused(answer) == "messages[1]"
    assert api.session(session)["turn_count"] == 0


def test_supports_reply_goes_only_where_the_sessions_replies_go(api, support, session):
    def reply(url):
        return support.http.post(path(session, "/messages"), json={"messages": [REPLY], "callback_url": url})

    with Receiver() as receiver:
        api.chat(session, "hello", callback_url=f"{receiver.url}/ours")
        api.chat(f"{session}-other", "hello", callback_url=f"{receiver.url}/theirs")
        assert refused(reply(f"{receiver.url}/theirs")) == "callback_url"
        ok(reply(f"{receiver.url}/ours"))
        wait_until(lambda: len(receiver.accepted()) == 3)


def test_support_may_name_the_callback_url_of_its_own_tenants_agent(api, session):
    url = "https://shop.example/replies"
    agents = {"shop": Agent(engine="rules", callback_url=url, tenants=["acme"])}
    settings = Settings(database_url=api.stack.database_url, redis_url=api.stack.redis_url)
    with Backend(settings, Config(agents)) as backend:
        check_reply(backend, Role.SUPPORT, SessionKey("acme", "", session), [REPLY], url)
        with pytest.raises(Forbidden, match="callback_url"):
            check_reply(backend, Role.SUPPORT, SessionKey("default", "", session), [REPLY], url)


def test_reading_a_chat_does_not_use_up_the_reply_that_its_page_missed(api, support, session, gate):
    turn = api.start(session, f"gate {gate};say Sorry")
    ok(api.http.get(f"/v1/ai-sdk/chat/{session}/messages"))
    api.open_gate(gate)
    api.wait(turn)
    stream = f"/v1/ai-sdk/chat/{session}/stream"
    assert [reader.http.get(stream).status_code for reader in (support, api, api)] == [200, 200, 204]
