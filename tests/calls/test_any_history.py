"""Whatever customers, staff and machines do, in any order, with no rule but the refund's approval.

For a longer run set PAY_ONCE_HISTORIES, and PAY_ONCE_SEED for another sequence.
"""

import itertools
import logging
import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from tests.calls.stepped_worker import CONFIG, SteppedWorker
from turnlane.core.errors import Conflict, InvalidRequest
from turnlane.core.ids import Owner, new_id
from turnlane.core.pages import PageRequest
from turnlane.engines.tools import gate
from turnlane.features.approvals import deciding
from turnlane.features.approvals.reading import Reach, list_approvals
from turnlane.features.calls.reading import list_calls
from turnlane.features.calls.resolving import resolve
from turnlane.features.calls.types import Resolution
from turnlane.features.sessions.changing import patch
from turnlane.features.sessions.erasing import erase_session
from turnlane.features.sessions.forking import fork
from turnlane.features.sessions.reading import list_turns
from turnlane.queue.cancel import cancel
from turnlane.queue.jobs import claim_jobs
from turnlane.queue.replace import replace_turn
from turnlane.queue.retry import retry
from turnlane.queue.submit import NewTurn, submit
from turnlane.worker import isolation

ALL = PageRequest(1000)
FAULTS = [None, None, "hang", "hang", "retry before", "retry after", "raise before", "raise after"]
TOOLS = ["refund", "ship"]
# Counted from the newest.
PLACES = [0, 0, 1, 2, 3]
RULES = []


def rule(weight=1, **choices):
    """Something that may happen next, with the values that each of its arguments is drawn from."""

    def register(act):
        RULES.extend([(act, choices)] * weight)
        return act

    return register


class Shop:
    """Every message names a new order, so a second run for an order is a repeat unless staff approved it again."""

    def __init__(self, queue, seen):
        self.queue, self.seen, self.worker = queue, seen, SteppedWorker(queue)
        self.owner, self.orders = Owner("default", new_id("scope")), itertools.count()
        self.begin_session()

    def begin_session(self, session_id=None):
        self.key = self.owner.session(session_id or new_id("session"))
        self.pk = patch(self.queue, self.key, {}).pk
        self.accepted = set()

    def new(self, tool=None, **fields):
        said = [{"role": "user", "content": f"{tool} {next(self.orders)}"}] if tool else []
        return NewTurn(session=self.key, input=said, **fields)

    def turns(self):
        return list_turns(self.queue, self.key, ALL)["data"]

    def approvals(self, status=None):
        return list_approvals(self.queue, Reach(self.owner), ALL, status, self.key.id)["data"]

    def calls(self, status=None):
        return list_calls(self.queue, self.owner, ALL, status=status, session_id=self.key.id)["data"]

    def on_turn(self, place, name, act):
        if turns := self.turns():
            with suppress(Conflict, InvalidRequest):
                self.accepted.add(act(turns[-1 - place % len(turns)]["id"]).id)
                self.seen[name] += 1

    def work(self, fault):
        self.queue.sql("UPDATE turnlane.turns SET not_before = NULL WHERE session_pk = %s", self.pk)
        self.queue.sql(
            "UPDATE turnlane.sessions SET ready_at = now() WHERE pk = %s AND ready_at > now()", self.pk
        )
        self.worker.work(self.pk, fault)

    @rule(4, tool=TOOLS, on_busy=["enqueue", "interrupt", "merge"], fault=FAULTS)
    def write(self, tool, on_busy, fault):
        self.accepted.add(submit(self.queue, self.new(tool, on_busy=on_busy)).id)
        self.work(fault)

    @rule(tool=TOOLS, fault=FAULTS)
    def hand_off(self, tool, fault):
        # A session that the desk never had has no rule to inherit.
        if self.turns():
            self.accepted.add(submit(self.queue, self.new(tool, agent="billing", handoff=True)).id)
            self.work(fault)

    @rule(3, fault=FAULTS)
    def go_on(self, fault):
        self.work(fault)

    @rule()
    def fall_back(self):
        self.work("retry before"), self.work("retry after")

    @rule(4, approve=[True, True, False], fault=FAULTS)
    def decide(self, approve, fault):
        for approval in self.approvals("pending"):
            verdict = deciding.Verdict(approve, None, "staff", "key")
            self.accepted.add(
                deciding.decide(self.queue, Reach(self.owner), approval["id"], verdict)["decision_turn_id"]
            )
            self.seen["approve" if approve else "deny"] += 1
        self.work(fault)

    @rule()
    def expire(self):
        self.queue.sql(
            "UPDATE turnlane.jobs SET due_at = now() WHERE kind = 'approval' AND session_pk = %s", self.pk
        )
        for job in claim_jobs(
            self.queue.db, "approval", limit=9, each=9, busy={}, full_tenants=[], lease=60.0
        ):
            deciding.settle_due(self.queue, job)
            self.seen["expire"] += 1

    @rule(paused=[True, False, False])
    def pause(self, paused):
        patch(self.queue, self.key, {"paused": paused})

    @rule(place=PLACES)
    def cancel(self, place):
        self.on_turn(place, "cancel", lambda turn_id: cancel(self.queue, self.owner, turn_id))

    @rule(2, place=PLACES, fault=FAULTS)
    def retry(self, place, fault):
        self.on_turn(place, "retry", lambda turn_id: retry(self.queue, self.owner, turn_id))
        self.work(fault)

    @rule(2, place=PLACES, tool=[None, None, *TOOLS], fault=FAULTS)
    def edit_or_regenerate(self, place, tool, fault):
        name = "edit" if tool else "regenerate"
        self.on_turn(place, name, lambda turn_id: replace_turn(self.queue, self.new(tool), turn_id))
        self.work(fault)

    @rule()
    def time_out(self):
        self.worker.time_out()

    @rule(2)
    def let_calls_finish(self):
        self.worker.let_calls_finish()

    @rule(2, fault=FAULTS)
    def kill(self, fault):
        self.seen["kill"] += bool(self.worker.hanging)
        self.worker.kill()
        self.work(fault)

    @rule()
    def resolve(self):
        for call in self.calls("unknown"):
            resolve(self.queue, self.owner, call["id"], Resolution(happened=True, by="staff"))
            self.seen["resolve"] += 1

    @rule(erase=[True, False])
    def fork_or_erase(self, erase):
        if len(self.accepted) < 8:
            return
        if erase:
            erase_session(self.queue, self.key)
            self.worker.let_calls_finish()
            assert self.queue.sql("SELECT 1 FROM turnlane.jobs WHERE session_pk = %s", self.pk) == []
        else:
            self.drain()
        self.begin_session(None if erase else fork(self.queue, self.key, None, None, None).id)

    def own_runs(self):
        return [run for run in self.worker.runs if run.session == self.key.id]

    def no_call_ran_twice_or_unapproved(self):
        assert max(Counter(run.key for run in self.worker.runs).values(), default=1) == 1, "a call ran twice"
        approved = Counter(each["arguments"]["order"] for each in self.approvals("approved"))
        for (tool, order), count in Counter((run.tool, run.order) for run in self.own_runs()).items():
            assert count <= (approved[order] if tool == "refund" else 1), "a call ran twice, or unapproved"

    def each_call_that_ran_is_visible_with_its_effects(self):
        calls = {call["idempotency_key"]: call for call in self.calls()}
        assert calls.keys() == {run.key for run in self.own_runs()}
        scheduled = self.queue.sql("SELECT key FROM turnlane.schedules WHERE session_pk = %s", self.pk)
        for run in self.own_runs():
            call = calls[run.key]
            assert (
                run.finished
                == (call["result"] == f"{run.tool} {run.order} done")
                == ((run.key,) in scheduled)
            )
            assert run.finished or call["resolution"] or call["status"] in ("running", "unknown")

    def each_message_is_answered_or_visibly_waiting(self):
        turns = self.turns()
        assert self.accepted <= {turn["id"] for turn in turns}
        for turn in turns:
            if turn["status"] == "completed" and not (turn["skipped"] or turn["merged_into"]):
                assert all(message["content"] in turn["output_text"] for message in turn["input"])
            assert turn["status"] != "queued" or turn["waiting_for"]
            assert turn["status"] != "failed" or turn["error"]["code"] in (
                "engine_error",
                "retry_later",
                "timeout",
            )

    def drain(self):
        """Every turn ends, and the agent can see each call: in the history, or among the hidden ones."""
        self.worker.let_calls_finish()
        for _ in range(2 * len(self.turns())):
            self.work(None)
        assert all(turn["finished_at"] for turn in self.turns())
        shown = self.queue.sql(
            "SELECT message ->> 'content' FROM turnlane.messages WHERE session_pk = %s"
            " UNION SELECT result #>> '{}' FROM turnlane.steps WHERE session_pk = %s AND hidden_seq IS NOT NULL",
            *[self.pk] * 2,
        )
        assert {(f"{run.tool} {run.order} done",) for run in self.own_runs() if run.finished} <= set(
            map(tuple, shown)
        )

    def live(self, chance, steps):
        for _ in range(steps):
            act, choices = chance.choice(RULES)
            arguments = {name: chance.choice(values) for name, values in choices.items()}
            print(act.__name__, arguments)
            act(self, **arguments)
            self.no_call_ran_twice_or_unapproved()
            self.each_call_that_ran_is_visible_with_its_effects()
            self.each_message_is_answered_or_visibly_waiting()
        self.drain()
        self.no_call_ran_twice_or_unapproved()
        self.seen["runs"] += len(self.worker.runs)


@pytest.fixture
def explore(queue, monkeypatch, caplog, capsys):
    queue.config = CONFIG
    # The tools are in this process.
    monkeypatch.setattr(isolation, "AFTER_CRASHES", 1000)
    caplog.set_level(logging.ERROR, "turnlane")

    def explore(histories):
        first, seen = int(os.environ.get("PAY_ONCE_SEED", 1)), Counter()
        for seed in range(first, first + histories):
            # A failure shows only the steps of its own history.
            capsys.readouterr()
            print("seed", seed)
            Shop(queue, seen).live(random.Random(seed), steps=40)
            assert caplog.records == []
        return seen

    return explore


@pytest.mark.slow
@pytest.mark.timeout(0 if "PAY_ONCE_HISTORIES" in os.environ else 240)
def test_no_history_pays_twice_or_unapproved_or_unseen(explore, capsys):
    seen = explore(int(os.environ.get("PAY_ONCE_HISTORIES", 10)))
    with capsys.disabled():
        print(f"\nPaid once through {dict(seen)}")
    assert all(seen[name] for name in ("runs", "approve", "kill", "retry", "edit", "regenerate", "cancel"))


@pytest.mark.slow
def test_it_fails_if_an_unknown_call_may_run_again(explore, monkeypatch):
    monkeypatch.setattr(gate.Calling, "is_repeatable", lambda *_: True)
    with pytest.raises(AssertionError, match="a call ran twice"):
        explore(30)
