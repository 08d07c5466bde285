"""Any mix of requests and worker mishaps on one session loses no input, doubles none, and never stalls."""

import itertools
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.queue.driver import OWNER, WORKER
from tests.queue.test_transitions import TOOL_CALL
from turnlane.core.errors import Conflict
from turnlane.features.sessions.changing import patch
from turnlane.features.sessions.integrity import verify_sessions
from turnlane.queue.cancel import cancel
from turnlane.queue.claim import LeaseLost
from turnlane.queue.finish import requeue_turn

pytestmark = pytest.mark.slow


_names = itertools.count()
picks = st.integers(0, 50)


class OneSession(RuleBasedStateMachine):
    def __init__(self, queue):
        super().__init__()
        self.queue = queue
        self.name = f"s{next(_names)}"
        self.texts = {}
        self.claims = []
        self.dropped = set()
        patch(queue, OWNER.session(self.name), {})

    @rule(
        on_busy=st.sampled_from(["enqueue", "merge", "merge", "interrupt", "reject"]),
        agent=st.sampled_from([None, None, None, "rules", "rules-en"]),
    )
    def submit(self, on_busy, agent):
        self.add(on_busy=on_busy, agent=agent, handoff=True)

    @rule()
    def append(self):
        self.add(kind="append")

    def add(self, **options):
        text = f"input {len(self.texts)}"
        with suppress(Conflict):
            self.texts[self.queue.submit(self.name, text, **options)] = text

    @precondition(lambda self: self.texts)
    @rule(pick=picks)
    def cancel(self, pick):
        before = self.unfinished()
        cancel(self.queue, OWNER, list(self.texts)[-1 - pick % len(self.texts)])
        for turn_id in before - self.unfinished():
            self.dropped |= {message["content"] for message in self.queue.turn(turn_id)["input"]}

    @rule(paused=st.booleans())
    def pause(self, paused):
        patch(self.queue, OWNER.session(self.name), {"paused": paused})

    @rule(expire=st.booleans())
    def claim(self, expire):
        self.keep(self.queue.take_over(self.name) if expire else self.queue.claim(self.name))

    @precondition(lambda self: self.claims)
    @rule(pick=picks, write=st.sampled_from(["finish", "finish and go on", "save", "requeue"]))
    def write_as_any_attempt(self, pick, write):
        claim, db = self.claims[-1 - pick % min(len(self.claims), 2)], self.queue.db
        with suppress(LeaseLost):
            if write == "requeue":
                requeue_turn(db, claim.session_pk, claim.fence)
            elif write != "save":
                self.keep(self.queue.complete(claim, then=WORKER if write != "finish" else None))
            elif claim.agent:
                self.queue.save_progress(claim, TOOL_CALL)
                claim.progress = TOOL_CALL

    def keep(self, claim):
        if claim:
            self.claims.append(claim)

    def unfinished(self):
        query = "SELECT id FROM turnlane.turns WHERE session_pk = %s AND finished_at IS NULL"
        return {turn_id for (turn_id,) in self.queue.sql(query, self.queue.pk(self.name))}

    def stored_inputs(self):
        return [text for text in self.queue.texts(self.name) if text.startswith("input")]

    @invariant()
    def inputs_are_stored_once_and_in_order(self):
        stored = self.stored_inputs()
        assert stored == [text for text in self.texts.values() if text in stored]

    def teardown(self):
        while claim := self.queue.take_over(self.name):
            self.queue.complete(claim)
        assert not self.unfinished()
        self.inputs_are_stored_once_and_in_order()
        assert set(self.texts.values()) - self.dropped <= set(self.stored_inputs())
        [checked] = verify_sessions(self.queue.db, self.queue.signer, {"id": self.name})
        assert checked.problem is None


def test_no_input_is_lost_or_stored_twice_and_no_session_stalls(queue):
    seeded = settings(
        derandomize=True,
        max_examples=80,
        stateful_step_count=40,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: OneSession(queue), settings=seeded)
