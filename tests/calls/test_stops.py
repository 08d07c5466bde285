"""Whatever stops a turn, its call is made once, and the agent and the staff learn what happened."""

import pytest

from tests.support.api import error_of, ok, path
from tests.support.waiting import wait_until
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME

DONE = (1, True, 1)


@pytest.mark.parametrize("stop", ["cancel", "pause", "interrupt"])
def test_a_call_finishes_with_its_effects_after_its_turn_was_stopped(till, stop):
    one = till("paid")
    turn = one.submit(one.id, "refund A7")
    one.until_reached()
    if stop == "cancel":
        one.cancel(turn)
    elif stop == "pause":
        one.patch(one.id, paused=True)
    else:
        assert "still running" in one.chat(one.id, "wait", on_busy="interrupt")
    one.wait(turn)
    one.go_on()
    wait_until(lambda: one.effects() == DONE)
    one.patch(one.id, paused=False)
    assert [(call["status"], call["arguments"]) for call in one.listed("calls")] == [
        ("succeeded", {"order": "A7"})
    ]
    assert one.chat(one.id, "refund A7") == "receipt R-55"
    assert (one.payments(), one.effects(), len(one.listed("calls"))) == (["A7"], DONE, 1)


def test_a_late_call_and_the_turn_that_is_running_both_count(till):
    one = till("paid")
    first = one.submit(one.id, "refund A7")
    one.until_reached()
    one.cancel(first)
    second = one.submit(one.id, f"count {one.id}-gate")
    wait_until((one.stack.folder / f"counted {one.id}").exists)
    one.go_on()
    wait_until(lambda: one.effects() == DONE)
    one.open_gate(f"{one.id}-gate")
    assert (one.wait(second)["status"], one.effects()) == ("completed", (2, True, 1))
    assert "R-55" in one.chat(one.id, "what happened")


@pytest.mark.slow
def test_a_timeout_lets_an_async_call_finish(till):
    one = till("paid")
    turn = one.submit(one.id, "refund A7", agent="hasty")
    wait_until(lambda: one.get(turn)["last_error"])
    one.go_on()
    assert (one.wait(turn)["output_text"], one.payments(), one.effects()) == ("receipt R-55", ["A7"], DONE)


@pytest.mark.slow
@pytest.mark.parametrize("happened", [True, False])
def test_an_overdue_call_is_unknown_until_a_person_resolves_it(till, happened):
    one = till("paid")
    assert one.chat(one.id, "refund A7", agent="impatient") == UNKNOWN_OUTCOME
    assert one.chat(one.id, "refund A7") == UNKNOWN_OUTCOME
    one.go_on()
    [call] = one.listed("calls", status="unknown", tool="refund")
    finding = one.findings()["unknown_call"]
    assert (finding["call_id"], "at_most_once = false" in finding["detail"]) == (call["id"], True)

    def resolve(happened):
        return one.http.post(
            f"/v1/calls/{call['id']}/resolution", json={"happened": happened, "note": "See the bank."}
        )

    resolved = ok(resolve(happened))
    assert resolved["status"] == ("succeeded" if happened else "not_made")
    assert ok(resolve(happened)) == resolved
    assert error_of(resolve(not happened), 409)["code"] == "already_resolved"
    told = one.wait({"id": resolved["resolution"]["turn_id"]})
    assert (told["trigger"], "See the bank." in told["output_text"]) == ("event", True)
    assert (one.session(one.id)["turn_count"], "unknown_call" in one.findings()) == (3, False)
    if not happened:
        assert (one.chat(one.id, "refund A7"), one.payments()) == ("receipt R-55", ["A7", "A7"])


def test_a_call_with_a_result_cannot_be_resolved(till):
    one = till()
    one.chat(one.id, "refund A7")
    [call] = one.listed("calls")
    refused = one.http.post(f"/v1/calls/{call['id']}/resolution", json={"happened": False})
    assert error_of(refused, 409)["code"] == "call_not_unknown"


def test_the_target_of_a_handoff_and_its_fork_inherit_the_approval(till):
    one = till()
    one.chat(one.id, "refund A7", agent="careful")
    one.chat(one.id, "refund A7", agent="free", handoff=True)
    fork = ok(one.http.post(path(one.id, "/fork"), json={}))
    assert len(one.run(fork["id"], "refund B2")["approvals"]) == 1
    assert one.payments() == []
    assert (one.wait(one.approve())["output_text"], one.payments()) == ("receipt R-55", ["A7"])


@pytest.mark.parametrize("text", [None, "something else"])
def test_an_edit_does_not_hide_an_approved_refund(till, text):
    one = till()
    first = one.run(one.id, "refund A7", agent="careful")
    one.wait(one.approve())
    assert "R-55" in one.chat(one.id, text, replaces=first["id"])
    assert "R-55" in one.chat(one.id, "and now")
    assert (one.payments(), one.effects()[1:]) == (["A7"], (True, 1))
    assert [each["call_status"] for each in one.listed("approvals")] == ["succeeded"]


def test_regenerating_leaves_one_reminder(till):
    one = till()
    turn = one.run(one.id, "remind me")
    for _ in range(3):
        turn = one.run(one.id, None, replaces=turn["id"])
    assert one.effects()[2] == 1


def test_a_retry_after_the_decision_tells_the_outcome(till):
    one = till("held")
    asking = one.submit(one.id, "refund A7", agent="careful")
    one.until_reached()
    one.cancel(asking)
    one.go_on()
    one.wait(one.approve())
    retried = ok(one.http.post(f"/v1/turns/{asking['id']}/retry", params={"wait": 60}))
    assert ("it was approved" in retried["output_text"], retried["approvals"], one.payments()) == (
        True,
        [],
        ["A7"],
    )


def test_an_approved_call_that_was_not_made_says_so(till):
    one = till()
    one.chat(one.id, "refund A7", agent="careful")
    busy = one.submit(one.id, f"count {one.id}-gate")
    decision = one.approve()
    assert one.listed("approvals")[0]["call_status"] == "queued"
    one.cancel(decision)
    one.open_gate(f"{one.id}-gate")
    one.wait(busy)
    one.chat(one.id, "hello")
    assert (one.listed("approvals")[0]["call_status"], list(one.findings())) == (
        "not_made",
        ["call_not_made"],
    )
    ok(one.http.post(f"/v1/turns/{decision['id']}/retry", params={"wait": 60}))
    assert (one.listed("approvals")[0]["call_status"], list(one.findings())) == ("succeeded", ["answered"])


@pytest.mark.slow
def test_expiry_spares_a_pending_approval_and_an_unknown_call(till):
    asking, unknown, idle = till(), till("paid"), till()
    asking.chat(asking.id, "refund A7", agent="careful")
    unknown.chat(unknown.id, "refund A7", agent="impatient")
    unknown.go_on()
    for each in (asking, unknown, idle):
        each.patch(each.id, expire_after_seconds=0.01)
    wait_until(lambda: idle.http.get(path(idle.id)).status_code == 404)
    assert (len(asking.listed("approvals")), len(unknown.listed("calls"))) == (1, 1)


@pytest.mark.slow
def test_ten_times_the_calls_store_about_ten_times_the_progress(till, shop):
    shop.sql("CREATE TABLE written (pk bigint, size int)")
    shop.sql(
        "CREATE FUNCTION note_size() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " INSERT INTO turnlane.written VALUES (NEW.session_pk, length(NEW.messages::text)); RETURN NULL; END $$;"
        "CREATE TRIGGER noted AFTER INSERT OR UPDATE ON progress FOR EACH ROW EXECUTE FUNCTION note_size()"
    )
    for calls in (10, 100):
        one = till()
        one.chat(one.id, f"read {calls}")
    [(few,), (many,)] = shop.sql("SELECT sum(size) FROM written GROUP BY pk ORDER BY pk")
    assert 9 < many / few < 11
    assert shop.sql("SELECT count(*) FROM progress") == [(0,)]
