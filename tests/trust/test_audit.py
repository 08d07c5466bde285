"""The audit trail says who did what, commits with the change, and holds no text."""

import json

import pytest

from tests.support.api import ok, path, unique
from tests.support.waiting import wait_until
from tests.trust.conftest import Customer
from turnlane.client import Client


def actions(ana, **params):
    return [entry["action"] for entry in ana.listed("audit", order="asc", **params)]


def test_chatting_writes_nothing(ana):
    turn = ana.run("s", "hello", agent="trusted")
    with ana.events(turn) as events:
        assert list(events)[-1].data == ana.get(turn)
    assert actions(ana) == []


def test_staffs_work_is_listed_by_session_and_outlives_it(ana):
    [approval] = ana.run("s", f"refund large-{(word := unique('word'))}", agent="trusted")["approvals"]
    key = ana.stack.new_key("default", "support")
    with ana.stack.client(key, Turnlane_Scope=ana.scope) as http:
        staff = Customer(ana.stack, http, ana.scope)
        staff.listed("sessions", q=word)
        for _ in range(2):
            staff.rows("s")
            decided = ok(
                http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True, "reason": word})
            )
        ana.wait({"id": decided["decision_turn_id"]})
        staff.patch("s", paused=True)
        staff.reply("s", word)
        staff.patch("s", paused=False)
        assert http.get("/v1/audit").status_code == 403
    ana.run("s", word, replaces=ana.run("s", "oops")["id"])
    ana.export(session_id="s")
    ok(ana.http.delete(path("s")))

    assert actions(ana, session_id="s") == [
        *("session.read", "approval.approved", "session.paused", "reply.sent", "session.resumed"),
        *("turn.replaced", "sessions.exported", "session.erased"),
    ]
    [entry] = Client(ana.stack.url, ana.stack.key, scope=ana.scope).audit(action="approval.approved")
    assert entry.target == {"scope": ana.scope, "session_id": "s", "id": approval["id"]}
    assert actions(ana, key_id=entry.key_id)[0] == "sessions.searched"
    assert ana.tables_with(word) == set()


def test_a_refused_request_writes_nothing(ana):
    turn = ana.run("s", "hello", agent="trusted")
    assert ana.http.post(f"/v1/turns/{turn['id']}/retry").status_code == 409
    assert ana.http.delete(path("other")).status_code == ana.http.get(path("other")).status_code == 404
    assert actions(ana) == []


def test_a_change_whose_entry_fails_is_not_made(migrated_database_url, redis_url):
    from tests.queue.driver import OWNER, Queue
    from turnlane.db.auditing import Entry, auditing
    from turnlane.features.sessions.changing import patch

    with Queue(migrated_database_url, redis_url) as queue:
        queue.submit("s")
        queue.sql("ALTER TABLE turnlane.audit ADD CHECK (false)")
        for change in (lambda: patch(queue, OWNER.session("s"), {"paused": True}), lambda: queue.submit("s")):
            with (
                pytest.raises(Exception, match="audit_check"),
                auditing(Entry(action="a", tenant="t", key_id="k", target={})),
            ):
                change()
        assert queue.sql("SELECT paused, last_seq FROM turnlane.sessions") == [(False, 1)]


@pytest.mark.slow
def test_commands_write_entries_and_old_ones_go(make_stack):
    stack = make_stack(env={"TURNLANE_AUDIT_DAYS": 7}, workers=0)
    key = stack.cli("keys", "create", "--name", "Bo", check=True).stdout.strip()
    with stack.client(key) as http:
        ok(http.put("/v1/rollouts/rules", json={"to": "rules-en", "percent": 0}))
    stack.cli("tenants", "set", "default", "--budget", "5", check=True)
    stack.cli("keys", "revoke", key, check=True)
    entries = json.loads(stack.cli("audit", "--json", check=True).stdout)[::-1]
    assert [each["action"] for each in entries] == ["key.created", "rollout.set", "limits.set", "key.revoked"]
    assert (entries[1]["key_name"], entries[2]["target"]) == ("Bo", {"budget": 5})
    assert entries[0]["target"]["id"] == entries[1]["key_id"] == entries[3]["target"]["id"]
    assert entries[0]["key_id"] == "command_line" and "rollout.set" in stack.cli("audit").stdout

    stack.sql("UPDATE audit SET at = at - interval '8 days' WHERE action <> 'key.revoked'")
    stack.start_worker()
    wait_until(lambda: stack.sql("SELECT action FROM audit") == [("key.revoked",)])


def test_cancelling_a_response_has_an_entry_as_cancelling_a_turn_has(ana):
    asked = {"model": "trusted", "input": f"refund {(order := unique('slow'))}", "background": True}
    response = ok(ana.http.post("/v1/responses", json=asked))
    wait_until(lambda: ana.refunds(order))
    ok(ana.http.post(f"/v1/responses/{response['id']}/cancel"))
    ana.open_gate(order)
    assert actions(ana) == ["response.cancelled"]


@pytest.mark.slow
def test_signing_is_in_the_trail_of_the_tenant_whose_session_it_is(make_stack):
    stack = make_stack(workers=0)
    with stack.client(stack.new_key("shop")) as http:
        ok(
            http.post(
                "/v1/import",
                json={"conversations": [{"id": "s", "messages": [{"role": "user", "content": "hi"}]}]},
            )
        )
    stack.cli("sign", "--session", "s", "--trust", env={"TURNLANE_SIGNING_KEYS": "k" * 40}, check=True)
    assert stack.sql("SELECT tenant FROM audit WHERE action = 'history.trusted'") == [("shop",)]


def test_reading_a_chat_through_ag_ui_has_an_entry_and_chatting_there_has_none(ana):
    run = {"threadId": "s", "runId": "1", "messages": [{"id": "m", "role": "user", "content": "hello"}]}
    assert "RUN_FINISHED" in ana.http.post("/v1/ag-ui", params={"agent": "trusted"}, json=run).text
    assert actions(ana) == []
    assert "hello" in ana.http.post("/v1/ag-ui", json={"threadId": "s", "runId": "2"}).text
    assert actions(ana, session_id="s") == ["session.read"]


def test_appending_items_to_a_conversation_has_an_entry_as_appending_messages_has(ana):
    made = ok(ana.http.post("/v1/conversations", json={}))
    items = [{"role": "assistant", "content": "Your refund is on its way."}]
    ok(ana.http.post(f"/v1/conversations/{made['id']}/items", json={"items": items}))
    assert actions(ana, session_id=made["id"]) == ["messages.appended"]
