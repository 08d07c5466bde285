"""Lists across a tenant's scopes, and paging that outlives its rows."""

import base64
import json

import pytest

from tests.support.api import Api, error_of, ok, path, unique
from tests.support.receiver import Receiver
from turnlane.sdk import Client

SCOPES = ("", "ann", "bo/b")
ALL = {"all_scopes": "true"}


@pytest.fixture(scope="module")
def key(api):
    """Of a tenant whose three scopes each have a session called "chat", with a failed turn and a callback."""
    key = api.stack.new_key(unique("desk"))
    with Receiver() as receiver:
        for scope in SCOPES:
            with api.stack.client(key, Turnlane_Scope=scope) as http:
                Api(api.stack, http).chat("chat", f"I am {scope}", callback_url=receiver.url)
                Api(api.stack, http).run("chat", "raise no")
                if scope:
                    ok(http.put("/v1/memory/name", json={"value": scope}))
                ok(http.post("/v1/replays", json={"start": False}))
        yield key


@pytest.fixture
def http(api, key):
    with api.stack.client(key, Turnlane_Scope="ann") as http:
        yield http


@pytest.fixture
def own(api):
    with api.stack.client(api.stack.new_key(unique("own"))) as http:
        yield Api(api.stack, http)


def one_by_one(http, route, by, **params):
    items, page = [], {"has_more": True}
    while page["has_more"]:
        after = {"after": page[by]} if by in page else {}
        page = ok(http.get(route, params={"limit": 1, **params, **after}))
        items += page["data"]
    return items


@pytest.mark.parametrize("by", ["next_cursor", "last_id"])
@pytest.mark.parametrize(
    "route, params",
    [
        ("sessions", {}),
        ("sessions", {"sort": "updated_at", "order": "asc"}),
        ("turns", {"status": "failed"}),
        ("deliveries", {}),
        ("deliveries", {"session_id": "chat"}),
        ("replays", {}),
        ("export", {}),
    ],
)
def test_a_list_pages_through_every_scope_of_its_tenant_and_no_other(http, route, params, by):
    assert sorted(row["scope"] for row in one_by_one(http, f"/v1/{route}", by, **params, **ALL)) == [*SCOPES]
    assert [row["scope"] for row in one_by_one(http, f"/v1/{route}", by, **params)] == ["ann"]


def test_an_id_that_several_scopes_have_is_refused_as_a_place(http):
    for route in ("/v1/sessions", "/v1/export"):
        assert "next_cursor" in error_of(http.get(route, params={"after": "chat", **ALL}), 400)["message"]


def test_scopes_are_listed_by_name_while_they_hold_something(api, http, key):
    def names(by="next_cursor", **params):
        return [row["id"] for row in one_by_one(http, "/v1/scopes", by, **params)]

    assert names() == names("last_id") == names(order="desc")[::-1] == [*SCOPES]
    assert names(prefix="b") == ["bo/b"]
    ok(http.put("/v1/memory/a", json={"value": 1}, headers={"Turnlane-Scope": "cy"}))
    last = list(Client(api.stack.url, key).scopes())[-1]
    assert (last.id, last.updated_at) == ("cy", None)
    ok(http.delete("/v1/scope", headers={"Turnlane-Scope": "cy"}))
    assert names() == [*SCOPES]


def test_the_backlog_can_be_of_all_scopes(own, gate):
    turn = own.start("s", f"gate {gate}")
    elsewhere = {"Turnlane-Scope": "other"}
    running = [
        ok(own.http.get("/v1/status", params=params, headers=elsewhere))["backlog"]["running"]
        for params in ({}, ALL)
    ]
    own.cancel(turn)
    assert running == [0, 1]


def test_a_browser_token_cannot_ask_for_all_scopes(api, http):
    token = ok(http.post(path("chat", "/tokens"), json={}))["token"]
    with api.stack.client(token) as browser:
        for route in (
            "scopes",
            "sessions",
            "turns",
            "deliveries",
            "approvals",
            "replays",
            "export",
            "status",
        ):
            assert browser.get(f"/v1/{route}", params=ALL).status_code in (400, 403), route


def test_the_memories_of_several_scopes_are_not_imported_into_one(http, own):
    exported = ok(http.get("/v1/export", params=ALL))["data"]
    assert [each.get("memory") for each in exported] == [None, {"name": "ann"}, {"name": "bo/b"}]
    refused = own.http.post("/v1/import", json={"conversations": exported}, headers={"Turnlane-Scope": "one"})
    assert "would merge" in error_of(refused, 400)["message"]


def test_responses_with_no_conversation_are_listed_exported_and_erased(own):
    http = own.http
    for text in ("hello", "raise no"):
        http.post("/v1/responses", json={"model": "scripted", "input": text})
    assert ok(http.get("/v1/sessions"))["data"] == ok(http.get("/v1/turns?status=failed"))["data"] == []
    for params in (ALL, {"include_responses": "true"}):
        failed, answered = ok(http.get("/v1/sessions", params=params))["data"]
        assert failed["holds_responses"]
        [turn] = ok(http.get("/v1/turns", params={"status": "failed", **params}))["data"]
        assert turn["session_id"] == failed["id"]
        assert ok(http.get("/v1/export", params=params))["data"][0]["messages"][0]["content"] == "hello"
    ok(http.delete(path(answered["id"])))
    assert [each["id"] for each in ok(http.get("/v1/export", params=ALL))["data"]] == [failed["id"]]


def test_erasing_a_session_of_responses_takes_its_branches_and_leaves_a_fork(own):
    def respond(previous=None):
        body = {"model": "scripted", "input": "hello", "previous_response_id": previous}
        return ok(own.http.post("/v1/responses", json=body))["id"]

    def listed():
        return [each["id"] for each in ok(own.http.get("/v1/sessions", params=ALL))["data"]]

    first = respond()
    respond(first)
    respond(first)
    _, chain = listed()
    ok(own.http.post(path(chain, "/fork"), json={"id": "fork"}))
    ok(own.http.delete(path(chain)))
    assert listed() == ["fork"]


@pytest.mark.parametrize("params", [{}, ALL])
@pytest.mark.parametrize("change", ["erased", "active again"])
def test_a_cursor_keeps_its_place_when_its_row_changes(own, change, params):
    for name in "abcd":
        own.patch(name, metadata={})
    params = {"sort": "updated_at", "limit": 2, **params}
    first = ok(own.http.get("/v1/sessions", params=params))
    ok(own.http.delete(path("c"))) if change == "erased" else own.chat("c", "hello")
    second = ok(own.http.get("/v1/sessions", params=params | {"after": first["next_cursor"]}))
    assert [row["id"] for row in first["data"] + second["data"]] == list("dcba")
    assert second["next_cursor"] is None


def test_a_cursor_of_another_list_or_with_bad_values_is_refused(http):
    other = ok(http.get("/v1/sessions", params={"limit": 1, "sort": "updated_at", **ALL}))["next_cursor"]
    time = "2026-01-01T00:00:00Z"
    made_up = [
        7,
        [],
        {"created_at": 1, "pk": 1},
        {"created_at": time, "pk": 2**70},
        {"created_at": time, "pk": "x"},
    ]
    for cursor in (
        other,
        *("cursor_" + base64.urlsafe_b64encode(json.dumps(x).encode()).decode() for x in made_up),
    ):
        assert error_of(http.get("/v1/sessions", params={"after": cursor}), 400)["param"] == "after"
