import re
from contextlib import ExitStack

import httpx2
import pytest

from tests.support.session_stream import contents, open_stream, text_of_turn
from tests.support.waiting import wait_until
from turnlane.config.settings import load_settings
from turnlane.core.errors import ConfigError
from turnlane.features.access.browser_content import MAX_TEXT_CHARACTERS
from turnlane.features.access.browser_tokens import BROWSER_LIMITS

ORIGIN = "https://shop.example"
OPEN_TO_TOKENS = {
    ("get", "/v1/approvals"),
    ("get", "/v1/approvals/{approval_id}"),
    ("post", "/v1/approvals/{approval_id}/decision"),
    ("post", "/v1/sessions/{session_id}/turns"),
    ("get", "/v1/sessions/{session_id}/messages"),
    ("get", "/v1/sessions/{session_id}/events"),
    ("put", "/v1/turns/{turn_id}/feedback"),
    ("delete", "/v1/turns/{turn_id}/feedback"),
    ("get", "/v1/turns/{turn_id}"),
    ("get", "/v1/turns/{turn_id}/events"),
    ("post", "/v1/ai-sdk/chat"),
    ("get", "/v1/ai-sdk/chat/{session_id}/stream"),
    ("get", "/v1/ai-sdk/chat/{session_id}/messages"),
    ("post", "/v1/ag-ui"),
    ("put", "/v1/turns/{turn_id}/feedback"),
    ("delete", "/v1/turns/{turn_id}/feedback"),
    ("get", "/v1/approvals"),
    ("get", "/v1/approvals/{approval_id}"),
    ("post", "/v1/approvals/{approval_id}/decision"),
}


@pytest.fixture(scope="module")
def stack(common_stack):
    return common_stack


@pytest.fixture(scope="module")
def keyless(stack):
    with httpx2.Client(base_url=stack.url, timeout=90, trust_env=False) as http:
        yield http


@pytest.fixture
def page(stack):
    """Mints a token, and gives a client that sends it."""
    with ExitStack() as clients:

        def mint(session_id, backend=stack.http, **fields):
            minted = backend.post(f"/v1/sessions/{session_id}/tokens", json=fields).raise_for_status().json()
            http = clients.enter_context(stack.client(minted["token"]))
            http.token = minted["token"]
            return http

        yield mint


def say(http, session_id, text="hello", wait=60, **options):
    return http.post(f"/v1/sessions/{session_id}/turns?wait={wait}", json={"input": text}, **options)


def code(response):
    return response.status_code, response.json()["error"]["code"]


def test_a_token_sees_user_and_assistant_text_and_nothing_else(stack, page, keyless):
    http = page("views", agent="classified")
    assert http.get("/v1/sessions/views/messages").json()["data"] == []
    good, bad = (say(http, "views", text).json() for text in ("hello", "fail"))
    parts = [{"type": "text", "text": "A person."}, {"type": "image_url", "image_url": {"url": "classified"}}]
    messages = [
        {"role": "system", "content": "classified note"},
        {"role": "assistant", "content": ""},
        {"role": "assistant", "content": parts[1:]},
        {"role": "assistant", "content": parts, "name": "classified"},
    ]
    body = {"messages": messages, "metadata": {"note": "classified"}}
    appended = stack.http.post("/v1/sessions/views/messages?wait=60", json=body).json()

    assert good["output"] == [{"role": "assistant", "content": "Shipped."}]
    assert (bad["status"], bad["error"]["code"]) == ("failed", "turn_failed")
    listed = http.get("/v1/sessions/views/messages?limit=3").json()
    assert [row["message"]["content"] for row in listed["data"]] == ["hello", "Shipped.", "A person."]
    assert not listed["has_more"]
    with open_stream(keyless, "/v1/sessions/views/events", token=http.token) as stream:
        stream.until("done", id=appended["id"])
    assert contents(stream.seen) == ["hello", "Shipped.", "A person."]

    seen = [good, bad, listed, stream.seen]
    for turn in (good, bad, appended):
        with open_stream(keyless, f"/v1/turns/{turn['id']}/events", token=http.token) as of_turn:
            events = of_turn.rest()
        assert text_of_turn(events, turn["id"]) == (turn["output_text"] or "")
        seen += [events, http.get(f"/v1/turns/{turn['id']}").raise_for_status().json()]
    assert "classified" not in str(seen)
    assert stack.http.get(f"/v1/turns/{good['id']}").json()["agent"] == "classified"
    assert http.token not in stack.logs() + str(stack.sql("SELECT * FROM browser_tokens"))


def test_every_other_route_is_closed_to_a_token_and_to_other_origins(stack, page, keyless):
    http = page("walk")
    ids = {"session_id": "walk", "turn_id": say(http, "walk").json()["id"]}
    routes = {
        (method, path): operation["security"]
        for path, operations in keyless.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
        if "security" in operation
    }
    assert {route for route in routes if {"browserToken": []} in routes[route]} == OPEN_TO_TOKENS
    assert routes.keys() > OPEN_TO_TOKENS
    for method, path in routes:
        url = re.sub(r"\{(\w+)\}", lambda name: ids.get(name[1], "x"), path)
        asking = {"Origin": ORIGIN, "Access-Control-Request-Method": method.upper()}
        is_open = (method, path) in OPEN_TO_TOKENS
        assert keyless.options(url, headers=asking).status_code == (204 if is_open else 403), path
        if not is_open:
            assert code(http.request(method, url)) == (403, "browser_token_not_allowed"), path
            assert keyless.request(method, url, params={"token": http.token}).status_code in (401, 403), path


def test_a_token_keeps_to_its_session_and_its_scope(stack, page):
    other = say(stack.http, "neighbour").json()
    same_id = say(stack.http, "mine", "unscoped").json()
    with stack.client(Turnlane_Scope="alice") as backend:
        neighbour = say(backend, "neighbour").json()
        http = page("mine", backend)
        say(http, "mine", "scoped", headers={"Turnlane-Scope": "bob"}).raise_for_status()
        assert backend.get("/v1/sessions/mine").json()["turn_count"] == 1
    assert "unscoped" not in http.get("/v1/sessions/mine/messages").text
    paths = [
        f"/v1/turns/{turn['id']}{end}" for turn in (other, same_id, neighbour) for end in ("", "/events")
    ]
    for path in (*paths, "/v1/sessions/neighbour/messages", "/v1/sessions/neighbour/events"):
        assert http.get(path).status_code == 404
    assert say(http, "neighbour").status_code == 404


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"input": "hi", "agent": "classified"}, 403),
        ({"input": "hi", "callback_url": "http://127.0.0.1/"}, 403),
        ({"input": "hi", "metadata": {}}, 403),
        ({"input": [{"role": "tool", "tool_call_id": "1", "content": "paid"}]}, 400),
        ({"input": "x" * (MAX_TEXT_CHARACTERS + 1)}, 400),
        ({"input": ""}, 400),
        (["hi"], 400),
    ],
)
def test_a_token_submits_only_text(stack, page, body, status):
    assert page("strict").post("/v1/sessions/strict/turns", json=body).status_code == status
    assert stack.http.get("/v1/sessions/strict").status_code == 404


def test_a_token_follows_a_handoff_and_its_idempotency_keys_are_its_own(stack, page):
    http = page("handed", agent="classified")
    before = say(http, "handed", headers={"Idempotency-Key": "1"}).json()
    handoff = {"input": "over", "agent": "rules-en", "handoff": True}
    stack.http.post(
        "/v1/sessions/handed/turns", json=handoff, headers={"Idempotency-Key": "1"}
    ).raise_for_status()
    after = say(http, "handed", headers={"Idempotency-Key": "2"}).json()
    assert stack.http.get(f"/v1/turns/{after['id']}").json()["agent"] == "rules-en"
    assert [say(http, "handed", headers={"Idempotency-Key": key}).json() for key in "12"] == [before, after]
    assert code(say(http, "handed", "other", headers={"Idempotency-Key": "1"})) == (
        409,
        "idempotency_conflict",
    )


def test_a_token_cannot_pile_up_turns(page):
    http = page("pile", agent="patient", on_busy="merge")
    statuses = [say(http, "pile", wait=0).status_code for _ in range(BROWSER_LIMITS.unfinished + 1)]
    assert statuses == [202] * BROWSER_LIMITS.unfinished + [429]


@pytest.mark.slow
def test_an_expired_token_is_refused_its_stream_ends_and_its_row_goes(stack, page):
    http = page("expiring", expires_in=3)
    with open_stream(http, "/v1/sessions/expiring/events") as stream:
        wait_until(lambda: http.get("/v1/sessions/expiring/messages").status_code == 401)
        say(stack.http, "expiring")
        assert stream.rest() == []
    assert code(say(http, "expiring")) == (401, "invalid_token")
    wait_until(lambda: not stack.sql("SELECT 1 FROM browser_tokens WHERE session_id = 'expiring'"))


def test_a_token_and_its_stream_die_with_their_api_key(stack, page):
    key = stack.new_key("default")
    with stack.client(key) as backend:
        http = page("revoked", backend)
    with open_stream(http, "/v1/sessions/revoked/events") as stream:
        stack.sql("UPDATE api_keys SET revoked_at = now() WHERE last_four = %s", [key[-4:]])
        wait_until(lambda: http.get("/v1/sessions/revoked/messages").status_code == 401)
        say(stack.http, "revoked")
        assert stream.rest() == []


def test_erasing_a_session_ends_its_tokens(stack, page):
    http = page("erased")
    with open_stream(http, "/v1/sessions/erased/events") as stream:
        stream.until("done", id=say(http, "erased").json()["id"])
        stack.http.delete("/v1/sessions/erased").raise_for_status()
        say(stack.http, "erased", "someone else")
        assert [event.kind for event in stream.rest()] == ["erased"]
    assert code(say(http, "erased")) == (401, "invalid_token")


def test_only_listed_origins_are_answered_and_only_with_a_token(stack, page, keyless):
    http = page("cors")
    allowed = "Access-Control-Allow-Origin"
    assert say(http, "cors", headers={"Origin": ORIGIN}).headers[allowed] == ORIGIN
    assert say(http, "cors", headers={"Origin": stack.url}).status_code == 200
    refused = say(http, "cors", headers={"Origin": ORIGIN + ".test"})
    assert code(refused) == (403, "origin_not_allowed") and allowed not in refused.headers
    assert stack.http.get("/v1/sessions/cors").json()["turn_count"] == 2

    assert allowed not in stack.http.get("/v1/sessions/cors/messages", headers={"Origin": ORIGIN}).headers
    in_url = keyless.get(
        "/v1/sessions/cors/messages", params={"token": stack.key}, headers={"Origin": ORIGIN}
    )
    assert code(in_url) == (401, "invalid_token") and in_url.headers[allowed] == ORIGIN


@pytest.mark.parametrize("body", [{"agent": "nobody"}, {"expires_in": 0}, {"expires_in": 86_401}])
def test_a_bad_request_mints_nothing(stack, body):
    refused = stack.http.post("/v1/sessions/unminted/tokens", json=body)
    assert (refused.status_code, [refused.json()["error"]["param"]]) == (400, list(body))


@pytest.mark.parametrize("entry", ["shop.example", "https://shop.example/chat", "https://*.example", "null"])
def test_an_entry_that_is_no_origin_stops_start_up(monkeypatch, entry):
    monkeypatch.setenv("TURNLANE_CORS_ORIGINS", entry)
    with pytest.raises(ConfigError, match=r"TURNLANE_CORS_ORIGINS has .* not an origin"):
        load_settings()
