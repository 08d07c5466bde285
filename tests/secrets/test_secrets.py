"""A customer's own tokens reach their tools, and nothing else."""

import pytest

from tests.support.api import Api, error_of, ok, path, unique
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.sdk import AgentHarness, TurnFailed


class Customer(Api):
    def __init__(self, stack, http):
        super().__init__(stack, http)
        self.id, self.token = unique(), unique("token")

    def say(self, text, agent="vault", **options):
        return self.run(self.id, text, agent=agent, **options)

    def paid(self):
        file = self.stack.folder / f"paid {self.id}"
        return file.read_text().splitlines() if file.exists() else []

    def change_secrets(self, change):
        pk = "(SELECT pk FROM sessions WHERE id = %s)"
        return self.stack.sql(f"UPDATE session_secrets SET {change} WHERE session_pk = {pk}", [self.id])

    def approve(self, turn, **body):
        return self.http.post(
            f"/v1/approvals/{turn['approvals'][0]['id']}/decision", json={"approve": True, **body}
        )

    def outcome(self, decided):
        return self.wait({"id": ok(decided)["decision_turn_id"]})["output_text"]


@pytest.fixture
def ana(common_stack):
    with common_stack.client(Turnlane_Scope=unique("customer")) as http:
        yield Customer(common_stack, http)


def test_a_tool_has_the_token_and_no_table_log_or_callback_does(ana):
    with Receiver() as receiver:
        turn = ana.say("5", secrets={"bank": ana.token}, callback_url=receiver.url)
        [callback] = wait_until(receiver.accepted)
    failed = ana.say("fail")
    assert (turn["output_text"], ana.paid()) == ("Paid 5 with [secret].", [f"5 {ana.token}"])
    assert "[secret]" in failed["error"]["message"]
    assert ana.token not in ana.stack.logs() + str(callback.body)
    for (table,) in ana.stack.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'turnlane'"):
        assert not ana.stack.sql(f"SELECT 1 FROM {table} t WHERE strpos(t::text, %s) > 0", [ana.token]), table


def test_the_newest_value_of_each_name_lasts_through_an_edit_and_is_not_forked(ana):
    ana.say("names", secrets={"bank": "old-token", "shop": "other-token"})
    turn = ana.say("1", secrets={"bank": ana.token})
    ana.say("2", replaces=turn["id"])
    assert ana.paid() == [f"1 {ana.token}", f"2 {ana.token}"]
    fork = ok(ana.http.post(path(ana.id, "/fork"), json={}), 200, 201)["id"]
    assert [ana.run(id, "names")["output_text"] for id in (ana.id, fork)] == ["['bank', 'shop']", "[]"]


def test_a_repeat_with_its_idempotency_key_is_the_same_turn(ana):
    first, again = (ana.say("1", key="once", secrets={"bank": ana.token}) for _ in range(2))
    assert (first["id"], len(ana.paid())) == (again["id"], 1)


def test_a_value_that_was_sealed_for_another_name_does_not_open(ana):
    ana.say("names", secrets={"shop": ana.token})
    ana.change_secrets("name = 'bank'")
    assert ("expired" in ana.say("1")["output_text"], ana.paid()) == (True, [])


def test_an_approved_call_has_the_token_or_is_told_that_it_has_expired(ana):
    first = ana.say("1", agent="vault-asking", secrets={"bank": ana.token})
    assert ana.outcome(ana.approve(first)) == "Paid 1 with [secret]."
    second = ana.say("2", agent="vault-asking")
    ana.change_secrets("expires_at = now()")
    assert 'The secret "bank" has expired' in ana.outcome(ana.approve(second))
    assert ana.paid() == [f"1 {ana.token}"]


def test_staff_approve_with_other_arguments_once(ana):
    turn = ana.say("500", agent="vault-asking", secrets={"bank": ana.token})
    assert error_of(ana.approve(turn, approve=False, arguments={"euros": 5}), 400)["param"] == "arguments"
    assert ana.outcome(ana.approve(turn, arguments={"euros": 5})) == "Paid 5 with [secret]."
    again = ok(ana.approve(turn, arguments={"euros": 5}))
    assert (again["arguments"], again["approved_arguments"]) == ({"euros": 500}, {"euros": 5})
    for other in ({}, {"arguments": {"euros": 6}}):
        assert error_of(ana.approve(turn, **other), 409)["code"] == "already_decided"
    assert ana.paid() == [f"5 {ana.token}"]


def test_a_server_with_no_key_refuses_and_names_the_setting(stack):
    error = error_of(Api(stack).post(unique(), "hi", secrets={"bank": "a-token"}), 400)
    assert "TURNLANE_ENCRYPTION_KEYS" in error["message"]


def test_the_harness_keeps_them_for_their_session_and_their_time():
    harness = AgentHarness(lambda turn: turn.secrets.get("bank", "none")[::-1])
    harness.set_secrets("ana", {"bank": "abcdef"})
    assert [harness.chat(session, "hi") for session in ("ana", "ben")] == ["fedcba", "enon"]
    harness.advance(3600)
    with pytest.raises(TurnFailed, match="has expired"):
        harness.chat("ana", "hi")
