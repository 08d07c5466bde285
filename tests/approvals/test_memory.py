"""A scope's memory, through the routes."""

import json

import pytest

from tests.replay.installation import replayed
from tests.support.api import Api, error_of, ok, unique
from turnlane.features.memory.types import MAX_MEMORY_BYTES
from turnlane.sdk import InvalidRequest, NotFound


@pytest.mark.parametrize("value", [None, 0, "", {"b": 1, "a": [10**30, "é"]}])
def test_any_json_value_goes_between_the_routes_and_turns(desk, value):
    key = "a/b: ключ"
    assert desk.client.memory.put(key, value).value == value
    turn = desk.do(["memory"], ["set", "copy", value])
    assert json.loads(turn["output_text"])[0] == {key: value}
    desk.client.memory.delete(key)
    assert json.dumps(desk.memory()) == json.dumps({"copy": value})
    for missing in (desk.client.memory.get, desk.client.memory.delete):
        with pytest.raises(NotFound):
            missing(key)


def test_two_sessions_that_change_different_keys_both_keep_theirs(desk):
    desk.client.memory.put("size", 41)
    slow, go_on = desk.begin(["set", "colour", "red"], ...)
    desk.do(["set", "size", 42], session=unique())
    assert desk.memory() == {"size": 42}
    go_on()
    desk.wait(slow)
    assert desk.memory() == {"colour": "red", "size": 42}


def test_a_cancelled_turn_keeps_only_what_its_steps_changed(desk):
    turn, _ = desk.begin(["set", "loose", 1], ["call", "note", {"key": "n"}], ...)
    desk.cancel(turn)
    assert desk.memory() == {"n": 1}


def test_memory_keeps_to_its_scope_and_tenant_and_is_erased_with_the_scope(desk):
    desk.do(["set", "size", 42])
    neighbour = desk.client.scoped(unique())
    neighbour.memory.put("own", 1)
    with desk.stack.client(desk.stack.new_key(desk.id), Turnlane_Scope=desk.scope) as other:
        assert Api(desk.stack, other).chat(desk.id, '[["memory"]]') == "[{}]"
    with desk.browser() as page:
        assert page.get("/v1/memory").status_code == 403
    desk.begin(["call", "note", {"key": "n"}], ...)
    ok(desk.http.delete("/v1/scope"))
    assert (desk.memory(), [entry.key for entry in neighbour.memory.list()]) == ({}, ["own"])


def test_the_empty_scope_has_no_memory(desk):
    assert error_of(desk.stack.http.put("/v1/memory/a", json={"value": 1}), 400)["code"] == "scope_required"
    assert Api(desk.stack).run(desk.id, '[["memory"]]')["error"]["code"] == "scope_required"


def test_memory_has_a_size_limit(desk):
    half = "x" * (MAX_MEMORY_BYTES // 2)
    desk.client.memory.put("a", half)
    with pytest.raises(InvalidRequest, match="64 KiB"):
        desk.client.memory.put("b", half)
    assert "64 KiB" in desk.do(["set", "b", half])["error"]["message"]
    desk.do(["set", "a", 1], ["set", "b", half])
    assert desk.memory() == {"a": 1, "b": half}


def test_an_export_has_the_memory_and_an_import_replaces_none(desk):
    desk.do(["set", "size", 42], ["set", "colour", "red"])
    copy = desk.client.scoped(unique())
    copy.memory.put("size", 43)
    copy.request("POST", "/v1/import", json={"conversations": list(desk.client.paginate("/v1/export"))})
    assert {entry.key: entry.value for entry in copy.memory.list()} == {"colour": "red", "size": 43}


def test_a_replay_reads_a_copy_and_leaves_no_memory_schedule_or_approval(desk):
    desk.client.memory.put("n", 1)
    inputs = [[["call", "note", {"key": "n"}], desk.call()], [["memory"]]]
    recorded = {"id": "c", "messages": [{"role": "user", "content": json.dumps(each)} for each in inputs]}
    assert json.dumps('[{"n": 2}]') in json.dumps(replayed(desk.http, recorded, agent="desk", tools="live"))
    planned = "SELECT 1 FROM schedules JOIN sessions ON pk = session_pk WHERE scope = %s"
    assert desk.memory() == {"n": 1}
    assert desk.approvals() == desk.payments() == desk.stack.sql(planned, [desk.scope]) == []


@pytest.mark.slow
def test_all_scopes_are_exported_imported_and_replayed_each_with_its_own_memory(desk):
    stack, keys = desk.stack, [desk.stack.new_key(unique("tenant")) for _ in range(2)]
    source, target = ({"TURNLANE_API_KEY": key} for key in keys)
    for scope in ("ann", "bob"):
        with stack.client(keys[0], Turnlane_Scope=scope) as http:
            ok(http.put("/v1/memory/name", json={"value": scope}))
            Api(stack, http).chat("chat", json.dumps([["memory"]]), agent="desk")
    exported = stack.cli("export", "--all-scopes", env=source, check=True).stdout
    file = stack.folder / unique("export")
    file.write_text(exported)

    assert "would merge" in stack.cli("import", file, "--scope", "one", env=target).stderr
    stack.cli("import", file, env=target, check=True)
    first, copy = (
        stack.cli("export", "--all-scopes", "--messages-only", env=env, check=True).stdout
        for env in (source, target)
    )
    assert copy == first

    out = stack.folder / f"{unique('out')}.jsonl"
    stack.cli("replay", "--all-scopes", "--agent", "desk", "--out", out, env=target, check=True)
    results = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(each["conversation"], json.loads(each["reply"])) for each in results] == [
        ("ann/chat", [{"name": "ann"}]),
        ("bob/chat", [{"name": "bob"}]),
    ]
