import http.client
import json

import pytest

from tests.support.api import error_of, ok, path, unique


def nested(depth):
    return b'{"input": "hi", "metadata": {"a": ' + b"[" * depth + b"]" * depth + b"}}"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"input": "hi"', "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"", "input is missing"),
        (b"[]", "should be an object"),
        (b'{"input": 5}', "input must be text"),
        (b'{"input": []}', "input must be text"),
        (b'{"input": [{"role": "system", "content": "x"}]}', "input[0] needs a role"),
        (b'{"input": [{"role": "user"}]}', "needs content"),
        (b'{"input": [{"role": "tool", "tool_call_id": "c", "content": "x"}]}', "not waiting"),
        (b'{"input": "hi", "on_busy": "queue"}', "on_busy should be"),
        (b'{"input": "hi", "handoff": "yes"}', "handoff should be a valid boolean"),
        (b'{"input": "hi", "calback_url": "x"}', 'Did you mean "callback_url"'),
        (b'{"input": "hi", "callback_url": "ftp://x"}', "callback_url should be an http"),
        (b'{"input": "hi", "metadata": {"a": NaN}}', "NaN"),
        (b'{"input": "hi", "metadata": {"a": 1e999}}', "out of range"),
        pytest.param(b'{"input": "hi", "metadata": {"a": "%s"}}' % (b"x" * 70_000), "64 KiB", id="metadata"),
        pytest.param(nested(100), "nested more than", id="deep"),
        pytest.param(nested(500_000), "nested more than", id="deeper"),
    ],
)
def test_a_bad_body_gets_a_400_that_names_the_cause(api, session, body, cause):
    assert cause in error_of(api.http.post(path(session, "/turns"), content=body), 400)["message"]
    assert api.http.get(path(session)).status_code == 404


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_gets_413(api, session, chunked):
    body = json.dumps({"input": "x" * 21 * 2**20}).encode()
    response = api.http.post(path(session, "/turns"), content=iter([body]) if chunked else body)
    assert "20 MiB" in error_of(response, 413)["message"]


def test_a_large_message_goes_through(api, session):
    text = "say ok;" + "长" * 2_000_000
    assert api.chat(session, text) == "ok"
    assert api.texts(session) == [text, "ok"]


@pytest.mark.parametrize("query", ["wait=-1", "wait=301", "wait=nan", "wait=soon", "wiat=1"])
def test_a_bad_query_gets_400(api, session, query):
    error = error_of(api.http.post(path(session, f"/turns?{query}"), json={"input": "hi"}), 400)
    assert "wait" in error["message"]


@pytest.mark.parametrize(
    "name",
    ["whatsapp:+15550100", "spaces/A/threads/B", "李明", "a b?c#d", "100%25", "...", "'; --", "🙂" * 256],
)
def test_odd_session_ids_work(api, name):
    assert api.run(name, "hi")["session_id"] == name
    assert api.session(name)["id"] == name
    assert api.texts(name) == ["hi", "0: hi"]


def test_an_encoded_slash_does_not_reach_another_route(api, session):
    api.chat(session, "private")
    assert error_of(api.http.get(path(f"{session}/messages")), 404)["code"] == "session_not_found"


@pytest.mark.parametrize("raw", ["%2E", "%2E%2E", "a%00b", "a%0Ab", "%FF", "x" * 257])
def test_impossible_session_ids_get_400(api, raw):
    connection = http.client.HTTPConnection("127.0.0.1", api.stack.port)
    headers = {"Authorization": f"Bearer {api.stack.key}"}
    connection.request("POST", f"/v1/sessions/{raw}/turns", '{"input": "hi"}', headers)
    response = connection.getresponse()
    assert (response.status, json.load(response)["error"]["param"]) == (400, "session_id")
    connection.close()


def test_nul_and_lone_surrogates_become_replacement_characters(api, session):
    body = b'{"input": "spoil;a\\u0000b\\ud800", "metadata": {"\\u0000": "\\udfff"}}'
    turn = ok(api.http.post(path(session, "/turns?wait=60"), content=body), 200)
    assert turn["metadata"] == {"\ufffd": "\ufffd"}
    assert api.texts(session) == ["spoil;a\ufffdb\ufffd", "nul\ufffd surrogate\ufffd"]


def test_content_parts_and_unknown_fields_are_kept(api):
    session = unique()
    parts = [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    message = {"role": "user", "content": parts, "channel": {"id": 7}}
    assert api.chat(session, [message]) == "0: look"
    assert api.rows(session)[0]["message"] == message


def test_unknown_routes_and_methods_get_errors_in_the_usual_shape(api):
    assert error_of(api.http.get("/v1/nothing"), 404)["code"] == "route_not_found"
    response = api.http.put("/v1/sessions")
    assert error_of(response, 405)["code"] == "method_not_allowed"
    assert "GET" in response.headers["Allow"]


def test_a_route_that_takes_no_parameters_refuses_one_and_does_nothing(api, session):
    api.chat(session, "keep this")
    assert error_of(api.http.delete(path(session, "?dry_run=1")), 400)["param"] == "dry_run"
    assert api.texts(session)[0] == "keep this"
