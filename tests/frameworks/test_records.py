"""A framework's record follows whatever is done to its session."""

import base64
import json
import random

import pytest

from tests.support.api import Api, ok, path, unique

CARD = "4111111111111111"


@pytest.fixture
def api(common_stack):
    with common_stack.client(Turnlane_Scope=unique()) as http:
        yield Api(common_stack, http)


@pytest.fixture
def turns(api):
    return [api.run("s", text, agent="redacting") for text in ("one", CARD, "three")]


def recall(api, session="s", **options):
    return json.loads(api.chat(session, "recall", **options))


def stored_bytes(api):
    query = (
        "SELECT sum(length(delta::text)) FROM records JOIN sessions s ON s.pk = session_pk WHERE scope = %s"
    )
    return api.stack.sql(query, [api.http.headers["Turnlane-Scope"]])[0][0]


def test_a_fork_and_an_edit_have_it_as_it_then_was(api, turns):
    ok(api.http.post(path("s", "/fork"), json={"id": "copy", "turn_id": turns[1]["id"]}))
    assert recall(api, "copy") == recall(api, replaces=turns[2]["id"]) == ["one", "[card]"]
    assert CARD in api.texts("s")


def test_a_deleted_message_leaves_it_and_a_later_redaction_stays(api, turns):
    ok(api.http.delete(path("s", f"/messages/{api.rows('s')[0]['id']}")))
    assert recall(api)[-2:] == ["[card]", "three"]
    assert "one" not in recall(api)


def test_it_is_exported_and_imported(api, turns):
    [exported] = ok(api.http.get("/v1/export"))["data"]
    ok(api.http.post("/v1/import", json={"conversations": [exported | {"id": "again"}]}))
    assert recall(api, "again") == ["one", "[card]", "three"]


def test_it_gains_what_another_agent_was_told(api, turns):
    api.chat("s", "four", agent="scripted", handoff=True)
    assert recall(api, agent="redacting", handoff=True) == ["one", "[card]", "three", "four"]


def test_a_photo_is_not_stored_in_it(api):
    url = "data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(75_000)).decode()
    api.chat(
        "s",
        [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}],
        agent="redacting",
    )
    assert (recall(api), stored_bytes(api) < 5000) == ([100], True)


def test_a_graphs_store_is_shared_only_within_a_scope(api):
    with api.stack.client(Turnlane_Scope=unique()) as http:
        askers = [(api, "a"), (api, "b"), (Api(api.stack, http), "a")]
        assert [each.chat(session, "note", agent="redacting") for each, session in askers] == ["0", "1", "0"]


@pytest.mark.slow
def test_it_grows_linearly(api):
    sizes = []
    for count in (20, 180):
        for _ in range(count):
            api.chat("s", "more", agent="redacting")
        sizes.append(stored_bytes(api))
    assert sizes[1] < 11 * sizes[0]
