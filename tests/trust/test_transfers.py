"""An export is a backup: all of it comes back, and nothing happens twice."""

import json

import pytest
import redis

from tests.support.api import ok, path, unique
from tests.support.waiting import wait_until
from tests.trust.common_agents import FILES, config
from tests.trust.conftest import Customer, photo


def outcomes(imported):
    return [(each["outcome"], each["whole"]) for each in imported]


def test_everything_comes_back_and_goes_on(ana, receiver):
    ana.use_everything(word := unique("word"), receiver.url)
    [approval] = ana.run("s", f"refund large-{word}")["approvals"]
    ana.run("s", f"person {word}")
    [item] = ana.listed("inbox", kind="handover")
    ok(ana.http.patch(f"/v1/inbox/{item['id']}", json={"assignee": "bo"}))
    before, lines = ana.everything(), ana.export()
    ana.erase()
    assert outcomes(ana.import_(lines)) == [("created", True)] * 2
    assert ana.everything() == before
    assert outcomes(ana.import_(lines)) == [("unchanged", False)] * 2

    ana.patch("s", paused=False)
    assert ana.run("s", f"remember {word}", agent="trusted", key=word)["seq"] == 1
    decided = ok(ana.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
    assert ana.wait({"id": decided["decision_turn_id"]})["output_text"] == f"refunded large-{word}"
    assert (ana.refunds(word), ana.refunds(f"large-{word}")) == (1, 1)
    wait_until(lambda: ana.listed("sessions", q=word))


def test_after_erasure_no_table_or_redis_key_has_the_text_and_only_the_audit_has_the_scope(ana, receiver):
    ana.use_everything(word := unique("word"), receiver.url)
    ana.run("s", "remember something else")
    assert len(ana.tables_with(word)) > 5
    ana.erase()
    assert (ana.tables_with(word), ana.tables_with(ana.scope)) == (set(), {"audit"})
    with redis.Redis.from_url(ana.stack.redis_url) as client:
        wait_until(lambda: not any(word.encode() in (client.dump(key) or b"") for key in client.scan_iter()))
    assert ana.listed("usage", all_scopes=True, group_by="scope")


def test_what_was_under_way_is_neither_run_nor_sent_again(ana):
    ana.run("s", "hello", agent="trusted", callback_url="http://bo:secret-word@127.0.0.1:9/")
    ana.submit("s", f"refund {(order := unique('slow'))}")
    ana.submit("s", "and then")
    wait_until(lambda: ana.refunds(order))
    lines = ana.export()
    assert b"secret-word" not in lines
    ana.erase()
    ana.import_(lines)
    ana.open_gate(order)
    assert [(turn["error"] or {}).get("code") for turn in ana.listed("sessions/s/turns")] == [
        None,
        *["imported"] * 2,
    ]
    assert {item["kind"] for item in ana.listed("inbox")} == {
        "failed_turn",
        "failed_delivery",
        "unknown_call",
    }
    assert (ana.listed("deliveries", status="pending"), ana.refunds(order)) == ([], 1)


def test_what_has_happened_since_the_export_is_not_pending_again(ana):
    [approval] = ana.run("s", "refund large", agent="trusted")["approvals"]
    ok(ana.http.post(path("s", "/schedules"), json={"event": "ping", "in_seconds": 0.5}))
    lines = ana.export()
    ok(ana.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
    wait_until(lambda: not ana.listed("sessions/s/schedules"))
    ana.erase()
    ana.import_(lines)
    assert ([each["status"] for each in ana.listed("approvals")], ana.listed("sessions/s/schedules")) == (
        ["expired"],
        [],
    )
    assert len(ana.listed("sessions/s/turns")) == 1


def test_an_edited_line_or_another_scope_gets_a_copy_of_what_the_line_shows(ana):
    ana.run("s", word := unique("word"), agent="trusted")
    line = json.loads(ana.export())
    ana.erase()
    edited = line | {"messages": [{"role": "user", "content": "[removed]"}]}
    assert (outcomes(ana.import_(json.dumps(edited))), ana.tables_with(word)) == ([("created", False)], set())
    with ana.stack.client(Turnlane_Scope=unique()) as http:
        other = Customer(ana.stack, http, "")
        assert (outcomes(other.import_(json.dumps(line))), other.texts("s")[0]) == (
            [("created", False)],
            word,
        )


def test_another_tenant_gets_a_copy_while_the_original_is_here(ana):
    ana.run("s", "refund large", agent="trusted")
    with ana.stack.client(ana.stack.new_key("importer"), Turnlane_Scope=ana.scope) as http:
        other = Customer(ana.stack, http, ana.scope)
        assert (outcomes(other.import_(ana.export())), other.listed("approvals")) == (
            [("created", False)],
            [],
        )


def rewritten(line, change):
    """The line with other rows, and a digest to match."""
    from turnlane.features.transfers.lines import as_lines
    from turnlane.features.transfers.shapes import read_conversations

    [line] = read_conversations([json.loads(line)])
    change(rows := line.stored.pop("rows"))
    about = {name: line.stored[name] for name in ("revision", "installation")}
    return "".join(as_lines(line, about, map(tuple, rows)))


@pytest.mark.parametrize("column", ["approvals", "merged_into", "handed_over_by"])
def test_rows_that_name_what_another_tenant_has_are_not_stored(ana, column):
    theirs = ana.run("s", f"refund large-{(word := unique('word'))}", agent="trusted")
    value = [[theirs["approvals"][0]["id"], "call"]] if column == "approvals" else theirs["id"]

    def point(rows):
        for row in rows:
            if column in (fields := json.loads(row[1])):
                row[1] = json.dumps(fields | {column: value})

    with ana.stack.client(ana.stack.new_key("importer"), Turnlane_Scope=ana.scope) as http:
        other = Customer(ana.stack, http, ana.scope)
        other.run("s", "hello", agent="trusted")
        lines = rewritten(other.export(), point)
        other.erase()
        imported = other.import_(lines)
        assert word not in str(other.everything())
        assert outcomes(imported) == [("created", False)]


def test_a_task_comes_only_with_its_parent_and_a_copy_of_it_is_erased_with_that(ana):
    ana.run("s", f"delegate {(word := unique('word'))}", agent="trusted")
    wait_until(lambda: f"Found: 0 before {word}" in ana.texts("s"))
    lines = ana.export()
    ana.erase()
    ana.run("s", "another talk", agent="trusted")
    assert [each["error"]["code"] for each in ana.import_(lines)] == ["session_exists", "parent_missing"]
    with ana.stack.client(Turnlane_Scope=unique()) as http:
        assert outcomes(Customer(ana.stack, http, "").import_(lines)) == [("created", False)] * 2
        ok(http.delete(path("s")))
    assert ana.tables_with(word) == set()


@pytest.mark.parametrize("how", ["message", "browser_token"])
def test_what_a_customer_has_confirmed_since_the_export_is_not_asked_again(ana, how):
    [approval] = ana.run("s", f"confirm {(order := unique('order'))}", agent="trusted")["approvals"]
    lines = ana.export()
    if how == "message":
        ana.run("s", "yes")
    else:
        with ana.stack.client(ok(ana.http.post(path("s", "/tokens"), json={}))["token"]) as http:
            ok(http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
    wait_until(lambda: ana.refunds(order))
    assert [each["key_id"] for each in ana.listed("audit", session_id="s", action="approval.approved")] == [
        how
    ]
    ana.erase()
    ana.import_(lines)
    ana.run("s", "yes")
    assert ([each["status"] for each in ana.listed("approvals")], ana.refunds(order)) == (["expired"], 1)


def test_a_yes_that_was_about_to_be_carried_out_is_not_carried_out_by_an_import(ana):
    ana.run("s", "confirm it", agent="trusted")
    ana.stack.sql("UPDATE approvals SET user_said = true WHERE scope = %s", [ana.scope])
    lines = ana.export()
    ana.erase()
    ana.import_(lines)
    assert [each["status"] for each in ana.listed("approvals")] == ["expired"]


def test_a_scope_with_only_memory_comes_back(ana):
    ok(ana.http.put("/v1/memory/name", json={"value": "Ana"}))
    lines = ana.export()
    ana.erase()
    ana.import_(lines)
    assert ([each["value"] for each in ana.listed("memory")], ana.listed("sessions")) == (["Ana"], [])


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows.append(["tenants", '{"name": "mine"}']),
        lambda rows: rows.append(["channel_parts", '{"delivery_id": "dlv_other", "number": 0}']),
        lambda rows: rows.append(["messages", '{"position": 9, "message": {"role": "nobody"}}']),
        lambda rows: rows.append(["turns", "[1]"]),
        lambda rows: rows.pop(0),
    ],
)
def test_damaged_rows_are_refused_and_store_nothing(ana, damage):
    ana.run("s", "hello", agent="trusted")
    lines = rewritten(ana.export(), damage)
    ana.erase()
    [refused] = ana.import_(lines)
    assert (refused["error"]["code"], ana.listed("sessions")) == ("invalid_export", [])


@pytest.mark.slow
def test_a_large_session_takes_several_lines_and_needs_them_all(ana):
    for seed in range(7):
        ana.run("s", photo(3_000_000, seed), agent="trusted")
    before, file = ana.everything(), ana.stack.folder / f"{ana.scope}.jsonl"
    file.write_text(text := ana.stack.cli("export", "--scope", ana.scope, check=True).stdout)
    old = ana.stack.cli("export", "--scope", ana.scope, "--messages-only", check=True).stdout
    lines = text.splitlines(keepends=True)
    assert max(map(len, lines)) < 5_000_000 < 28_000_000 < len(text) < 29_000_000
    ana.erase()
    assert {each["outcome"] for each in ana.import_("".join(lines[:2] + lines[3:]))} == {"refused"}
    ana.stack.cli("import", file, check=True)
    assert ana.everything() == before

    ana.erase()
    file.write_text(old)
    ana.stack.cli("import", file, check=True)
    assert [row["message"] for row in ana.rows("s")] == [row["message"] for row in before["s", "messages"]]


@pytest.mark.slow
def test_another_installation_must_be_told_what_to_do_with_pending_work(ana, receiver, make_stack):
    ana.use_everything(word := unique("word"), receiver.url)
    ana.run("s", f"delegate refund large-{word}")
    wait_until(
        lambda: ana.listed("approvals", status="pending") and not ana.listed("deliveries", status="pending")
    )
    before, lines = ana.everything(), ana.export()
    stack = make_stack(config(None), FILES)
    with stack.client(Turnlane_Scope=ana.scope) as http:
        there = Customer(stack, http, ana.scope)
        assert [each["error"]["code"] for each in there.import_(lines)] == [
            "pending_work",
            *["parent_missing"] * 2,
        ]
        assert outcomes(there.import_(lines, pending="drop")) == [("created", True)] * 3
        assert there.listed("approvals", status="pending") == there.listed("tasks", status="running") == []
        assert there.listed("sessions/s/schedules") == []
        there.erase()
        there.import_(lines, pending="keep")
        assert there.everything() == before
        [approval] = there.listed("approvals", status="pending")
        ok(http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
        wait_until(lambda: f"Found: refunded large-{word}" in there.texts("s"))
