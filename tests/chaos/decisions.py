"""Customers whose decisions, expiries and schedules race each other. None may run twice or be lost."""

import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.persistence import ended, send
from tests.support.api import ok

CONFIG = """
[agents.desk]
engine = "python"
target = "desk:reply"
tools = ["desk:refund"]
tool_rules.refund = { approval = "staff", approval_expires_seconds = 1.5 }
"""
AGENT = """
def refund(order: str) -> str:
    with open("refunds.txt", "a") as ledger:
        print(order, file=ledger)
    return "paid"

def reply(turn):
    if turn.approval:
        return turn.approval.result or turn.approval.status
    if turn.text == "refund":
        turn.schedule("by the turn", in_seconds=0.3)
        turn.call_tool("refund", order=turn.session_id)
    return turn.text
"""
CUSTOMERS = 6


def converse(http, racers, session, chance):
    """Returns the approval's id, and each decision that was sent with its answer's status."""
    base = f"/v1/sessions/{session}"
    turn = ok(send(http, "POST", f"{base}/turns", "ask", json={"input": "refund", "agent": "desk"}))
    turn = ended(http, turn)
    assert len(turn["approvals"]) == 1, turn
    (approval,) = turn["approvals"]
    for event, unless in (("by the route", False), ("reminder", True)):
        body = {"event": event, "in_seconds": chance.uniform(0, 0.2), "unless_user_writes": unless}
        ok(send(http, "POST", f"{base}/schedules", event, json=body))
    # Some decisions meet the expiry, and some returns meet the reminder.
    time.sleep(chance.choice([0, 0.1, 0.3, 1.4]))

    def decide(approve):
        return approve, send(
            http, "POST", f"/v1/approvals/{approval['id']}/decision", json={"approve": approve}
        )

    back = {"input": "back", "on_busy": chance.choice(["enqueue", "merge", "interrupt"])}
    returning = racers.submit(send, http, "POST", f"{base}/turns", "back", json=back)
    answers = list(racers.map(decide, [chance.random() < 0.7 for _ in range(3)]))
    ok(returning.result())
    return approval["id"], [(approve, answer.status_code) for approve, answer in answers]


def check(http, session, approval_id, answers, payments):
    """Returns counts of what happened."""
    approval = ok(send(http, "GET", f"/v1/approvals/{approval_id}"))
    turns = ok(send(http, "GET", f"/v1/sessions/{session}/turns"))["data"]
    assert {turn["status"] for turn in turns} == {"completed"}, turns
    for approve, status in answers:
        assert status == (200 if approval["status"] == ("approved" if approve else "denied") else 409)
    (told,) = [turn for turn in turns if turn["trigger"] == "approval"]
    assert told["id"] == approval["decision_turn_id"]
    if approval["status"] != "approved":
        assert (told["output_text"], payments) == (approval["status"], 0)
    elif "outcome is unknown" in told["output_text"]:
        assert payments <= 1
    else:
        assert (told["output_text"], payments) == ("paid", 1)
    said = [turn["output_text"] for turn in turns]
    assert [said.count(text) for text in ("by the turn", "by the route", "back")] == [1, 1, 1], said
    assert said.count("reminder") <= 1 and "reminder" not in said[said.index("back") :], said
    reminder = "reminders_sent" if "reminder" in said else "reminders_dropped"
    scheduled = sum(turn["trigger"] == "schedule" for turn in turns)
    decided = "approvals_given" if approval["status"] == "approved" else "approvals_denied_or_expired"
    return {"turns": len(turns), "sessions": 1, decided: 1, "schedules_fired": scheduled, reminder: 1}


class Desk:
    def __init__(self, stack, seed):
        self._stack, self._seed = stack, seed
        self._numbers = itertools.count()
        self.records, self._problems = {}, []

    def talk(self, goes_on):
        def customer(_):
            while goes_on():
                session = f"desk{next(self._numbers)}"
                chance = random.Random(f"{self._seed} {session}")
                try:
                    self.records[session] = converse(self._stack.http, racers, session, chance)
                except AssertionError as error:
                    self._problems.append(_problem(session, error))

        with ThreadPoolExecutor(4 * CUSTOMERS) as racers, ThreadPoolExecutor(CUSTOMERS) as customers:
            list(customers.map(customer, range(CUSTOMERS)))

    def check(self, report):
        paid = Counter((self._stack.folder / "refunds.txt").read_text().split())
        for session, record in self.records.items():
            try:
                report.counts.update(check(self._stack.http, session, *record, paid[session]))
            except (AssertionError, ValueError) as error:
                self._problems.append(_problem(session, error))
        report.problems += self._problems


def _problem(session, error):
    return "approval or schedule", f"{session}: {error!r:.2000}"
