"""Walks every /v1 route that the application has, as someone who should see nothing, and with each role."""

import re
from contextlib import suppress

import httpx2
import pytest

from tests.support.api import Api, ok, path, unique
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.config.agents import Config
from turnlane.config.settings import Settings
from turnlane.features.streams.watching import Watcher
from turnlane.queue.backend import Backend
from turnlane.web.app import create_app

SECRET = "the-owners-secret"
HELLO = [{"role": "user", "content": "hello"}]
REPLY = [{"role": "assistant", "content": "hello"}]
# What a route needs to get past validation. `{name}` stands for an id, as in the route's path.
REQUESTS = {
    "POST /v1/sessions/<session_id>/turns": {"json": {"input": "hello"}, "params": {"wait": 60}},
    "POST /v1/sessions/<session_id>/messages": {"json": {"messages": REPLY}, "params": {"wait": 60}},
    "PATCH /v1/sessions/<session_id>": {"json": {"paused": True}},
    "POST /v1/sessions/<session_id>/schedules": {"json": {"event": "ping", "in_seconds": 3600}},
    "POST /v1/approvals/<approval_id>/decision": {"json": {"approve": False}},
    "POST /v1/calls/<call_id>/resolution": {"json": {"happened": True}},
    "PATCH /v1/inbox/<inbox_id>": {"json": {"assignee": "somebody"}},
    "POST /v1/files": {"files": {"file": ("a.txt", b"hello")}},
    "PUT /v1/memory/<key>": {"json": {"value": 1}},
    "GET /v1/turns": {"params": {"status": "failed"}},
    "POST /v1/import": {"json": {"conversations": [{"id": "{session_id}", "messages": HELLO}]}},
    "POST /v1/import/lines": {"json": {"id": "{session_id}", "messages": HELLO}},
    "POST /v1/replays": {"json": {"sessions": {}}},
    "POST /v1/replays/preview": {"files": {"file": ("a.json", b'[{"role": "user", "content": "hello"}]')}},
    "POST /v1/replays/upload": {"files": {"file": ("a.json", b'[{"role": "user", "content": "hello"}]')}},
    "POST /v1/replays/<replay_id>/conversations": {
        "json": {"conversations": [{"messages": HELLO}], "offset": 0}
    },
    "POST /v1/replays/<replay_id>/judge": {"json": {"judge": "rules"}},
    "POST /v1/chat/completions": {
        "json": {"model": "scripted", "messages": HELLO},
        "headers": {"Turnlane-Session": "{session_id}"},
    },
    "POST /v1/ai-sdk/chat": {
        "json": {
            "id": "{session_id}",
            "messages": [{"id": "a", "role": "user", "parts": [{"type": "text", "text": "hi"}]}],
        }
    },
    "POST /v1/ag-ui": {
        "json": {
            "threadId": "{session_id}",
            "runId": "r",
            "messages": [{"id": "b", "role": "user", "content": "hi"}],
        }
    },
    "PUT /v1/turns/<turn_id>/feedback": {"json": {"rating": "up"}},
    "PUT /v1/rollouts/<agent>": {"json": {"to": "rules", "percent": 0}},
    "POST /v1/responses": {
        "json": {"model": "scripted", "input": "hi", "previous_response_id": "{response_id}"}
    },
    "POST /v1/conversations/<conversation_id>": {"json": {"metadata": {"a": "b"}}},
    "POST /v1/conversations/<conversation_id>/items": {"json": {"items": HELLO}},
}
# The scripted agent has no tools to hold.
ASK = """
INSERT INTO approvals (
    id, turn_id, tool, session_pk, tenant, scope, agent, arguments, fingerprint, tool_call_id, decider,
    expires_at
) SELECT %s, %s, %s, pk, tenant, scope, agent, '{}', '', '', 'staff', '2999-01-01'
FROM sessions WHERE id = %s
"""
CUT_OFF = """
INSERT INTO steps (id, turn_id, root_id, name, session_pk, attempt, agent, worker, kind, status, started_at, unknown_at)
SELECT %(id)s, %(turn)s, %(turn)s, %(tool)s, pk, 1, agent, 'gone', 'tool', 'running', now(), now()
FROM sessions WHERE id = %(session)s
"""
DELEGATE = """
INSERT INTO tasks (id, turn_id, agent, session_pk, origin_pk, depth)
SELECT %s, %s, %s, pk, pk, 1 FROM sessions WHERE id = %s
"""
# These answer everyone with 404.
REFUSED = {("POST", "/v1/responses/compact"), ("POST", "/v1/responses/input_tokens")}
# What a support key may do that a read key may not. Every other route that is not a GET needs a full key.
FOR_SUPPORT = {
    "PATCH /v1/sessions/<session_id>",
    "POST /v1/sessions/<session_id>/messages",
    "POST /v1/turns/<turn_id>/cancel",
    "POST /v1/turns/<turn_id>/retry",
    "POST /v1/turns/<turn_id>/try-now",
    "POST /v1/responses/<response_id>/cancel",
    "POST /v1/deliveries/<delivery_id>/resend",
    "POST /v1/approvals/<approval_id>/decision",
    "POST /v1/calls/<call_id>/resolution",
    "PATCH /v1/inbox/<inbox_id>",
    "POST /v1/tasks/<task_id>/cancel",
}
# Reads come first, while the stranger has no session of the same id. Erasing comes last.
METHODS = ("GET", "POST", "PATCH", "PUT", "DELETE")


@pytest.fixture(scope="module")
def routes(api):
    settings = Settings(database_url=api.stack.database_url, redis_url=api.stack.redis_url)
    with Backend(settings, Config()) as backend:
        app = create_app(backend)
        app.extensions["turnlane"].one(Watcher).close()
    rules = [rule for rule in app.url_map.iter_rules() if rule.rule.startswith("/v1/")]
    return [(method, rule.rule) for method in METHODS for rule in rules if method in rule.methods]


@pytest.fixture
def owner(api):
    with api.stack.client(Turnlane_Scope=unique("owner")) as http, Receiver() as receiver:
        owner = Api(api.stack, http)
        session = unique()
        owner.chat(session, SECRET, callback_url=f"{receiver.url}/{SECRET}")
        failed = owner.run(session, f"raise {SECRET}")
        response = ok(
            http.post("/v1/responses", json={"model": "scripted", "input": SECRET, "conversation": session})
        )
        replay = ok(http.post("/v1/replays", json={"sessions": {}, "name": SECRET}))
        wait_until(lambda: ok(http.get(f"/v1/replays/{replay['id']}"))["status"] == "completed")
        [delivery] = wait_until(
            lambda: [d for d in ok(http.get("/v1/deliveries"))["data"] if d["finished_at"]]
        )
        key, approval_id = unique("key"), unique("apr")
        ok(http.put(f"/v1/memory/{key}", json={"value": SECRET}))
        ok(http.post(path(session, "/schedules"), json={"event": SECRET, "in_seconds": 3600, "key": key}))
        api.stack.sql(ASK, [approval_id, failed["id"], SECRET, session])
        call_id = unique("step")
        api.stack.sql(CUT_OFF, {"id": call_id, "turn": failed["id"], "tool": SECRET, "session": session})
        owner.run(waiting := unique(), f"raise {SECRET}")
        api.stack.sql(DELEGATE, [task_id := unique("task"), failed["id"], SECRET, session])
        owner.ids = {
            "task_id": task_id,
            "file_id": ok(http.post("/v1/files", content=SECRET))["id"],
            "call_id": call_id,
            # No other route closes this item.
            "inbox_id": ok(http.get("/v1/inbox", params={"session_id": waiting}))["first_id"],
            "key": key,
            "approval_id": approval_id,
            "model": "scripted",
            "session_id": session,
            "conversation_id": session,
            "turn_id": failed["id"],
            "response_id": response["id"],
            "item_id": ok(http.get(f"/v1/conversations/{session}/items"))["first_id"],
            "message_id": owner.rows(session)[1]["id"],
            "replay_id": replay["id"],
            # A rollout is the whole tenant's.
            "agent": ok(http.put("/v1/rollouts/rules-en", json={"to": "rules", "percent": 0}))["id"],
            "delivery_id": delivery["id"],
        }
        yield owner


def fill(value, ids):
    if isinstance(value, dict):
        return {key: fill(item, ids) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, ids) for item in value]
    return re.sub(r"[<{](\w+)[>}]", lambda name: ids[name[1]], value) if isinstance(value, str) else value


def send(http, method, rule, ids):
    """The status and the body. Of a stream, what comes before it falls silent."""
    options = fill(REQUESTS.get(f"{method} {rule}", {}), ids)
    with http.stream(
        method, fill(rule, ids), **options, timeout=1 if rule.endswith("/events") else 90
    ) as response:
        body = ""
        with suppress(httpx2.ReadTimeout):
            for text in response.iter_text():
                body += text
        return response.status_code, body


def snapshot(owner):
    session = owner.ids["session_id"]
    urls = [
        path(session),
        path(session, "/messages"),
        path(session, "/turns"),
        path(session, "/schedules"),
        "/v1/approvals",
        "/v1/memory",
        "/v1/tasks",
        "/v1/replays",
        "/v1/deliveries",
    ]
    return [ok(owner.http.get(url)) for url in urls]


@pytest.mark.parametrize("stranger", ["tenant", "scope", "no scope"])
def test_a_stranger_finds_and_changes_nothing(api, routes, owner, stranger):
    before = snapshot(owner)
    scope = {"tenant": owner.http.headers["Turnlane-Scope"], "scope": unique(), "no scope": ""}[stranger]
    # The owner's ids, each with one character changed.
    unknown = {
        name: f"{id_[:-8]}{'0' if id_[-8] != '0' else '1'}{id_[-7:]}" for name, id_ in owner.ids.items()
    }
    unknown["model"], unknown["agent"] = owner.ids["model"], owner.ids["agent"]
    with api.stack.client(
        api.stack.new_key("stranger") if stranger == "tenant" else None, Turnlane_Scope=scope
    ) as http:
        for method, rule in routes:
            if (stranger, method, rule) == ("no scope", "POST", "/v1/replays"):
                continue  # It would run every other test's sessions again.
            status, body = send(http, method, rule, owner.ids)
            assert SECRET not in body, (method, rule)
            assert status == send(http, method, rule, unknown)[0] < 500, (method, rule)
    assert snapshot(owner) == before


def test_the_walk_reaches_the_owners_data_with_the_owners_key(routes, owner):
    """Otherwise a request that is merely malformed would pass for one that was kept out."""
    answers = {
        (method, rule): send(owner.http, method, rule, owner.ids)
        for method, rule in routes
        if method != "DELETE"
    }
    assert {
        route: answer for route, answer in answers.items() if answer[0] not in (200, 201, 202, 204, 409)
    }.keys() == REFUSED
    assert sum(SECRET in body for _, body in answers.values()) > 10


@pytest.mark.parametrize("role", ["read", "support"])
def test_a_role_reaches_its_own_routes_and_no_others(api, routes, owner, role):
    before, scope = snapshot(owner), owner.http.headers["Turnlane-Scope"]
    allowed = FOR_SUPPORT if role == "support" else set()
    with api.stack.client(api.stack.new_key("default", role), Turnlane_Scope=scope) as http:
        for method, rule in routes:
            if f"{method} {rule}" not in allowed:
                status, body = send(http, method, rule, owner.ids)
                assert ("role_not_allowed" in body) == (method != "GET" or rule == "/v1/audit"), (
                    method,
                    rule,
                )
                is_closed = rule in ("/v1/status/samples", "/v1/audit")
                assert status in ((200, 204) if method == "GET" and not is_closed else (403,)), rule
        assert snapshot(owner) == before
        for route in sorted(allowed, reverse=True):
            assert send(http, *route.split(), owner.ids)[0] in (200, 202, 409), route


def test_the_openapi_document_gives_each_routes_role(api):
    roles = {
        f"{method.upper()} {rule.replace('{', '<').replace('}', '>')}": operation["x-role"]
        for rule, operations in ok(api.http.get("/openapi.json"))["paths"].items()
        for method, operation in operations.items()
        if rule.startswith("/v1/")
    }
    assert {route for route, role in roles.items() if role == "support"} == FOR_SUPPORT
    assert roles.pop("GET /v1/audit") == "full"
    assert all((role == "read") == route.startswith("GET") for route, role in roles.items())


def test_every_route_needs_a_key(api, routes):
    with httpx2.Client(base_url=api.stack.url, trust_env=False) as http:
        for method, rule in routes:
            assert http.request(method, re.sub(r"<\w+>", "x", rule)).status_code == 401, (method, rule)
