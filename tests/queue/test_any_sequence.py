"""Any mix of requests, tasks and worker mishaps on one session loses no input, doubles none, never stalls, and
leaves nobody waiting unseen. Its export then makes an equal session in another database.
"""

import itertools
import json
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

from tests.queue.driver import OWNER, WORKER, Queue
from tests.queue.test_transitions import TOOL_CALL
from turnlane.core.errors import Conflict
from turnlane.core.ids import new_id
from turnlane.core.pages import PageRequest
from turnlane.features.callbacks.deliveries import resend_delivery
from turnlane.features.inbox.noting import note_inboxes
from turnlane.features.inbox.reading import InboxFilter, list_inbox
from turnlane.features.sessions import reading
from turnlane.features.sessions.changing import patch
from turnlane.features.sessions.integrity import verify_sessions
from turnlane.features.sessions.reading import session_json
from turnlane.features.tasks.ending import cancel_task, end_if_done
from turnlane.features.tasks.reading import list_tasks
from turnlane.features.transfers.exporting import Selection
from turnlane.features.transfers.importing import import_conversation
from turnlane.features.transfers.receiving import gathered
from turnlane.features.transfers.shapes import each_conversation
from turnlane.features.transfers.writing import export_lines
from turnlane.queue.cancel import cancel
from turnlane.queue.claim import LeaseLost
from turnlane.queue.finish import Outcome, finish_turn, requeue_turn
from turnlane.queue.jobs import Job
from turnlane.queue.retry import retry
from turnlane.queue.submit import NewTurn, submit

pytestmark = pytest.mark.slow


_names = itertools.count()
picks = st.integers(0, 50)
URL = "http://127.0.0.1:9/"
WRITES = ["finish", "finish and go on", "hand over", "save", "requeue", "retry later", "fail", "fail"]
ERROR = {"message": "broken", "code": "engine_error"}


def inputs_of(claim):
    return {message["content"] for part in claim.inputs for message in part.messages}


def shown(queue, name):
    """What the routes give of a session."""
    key, page = OWNER.session(name), PageRequest(1000, None, "asc")
    items = list_inbox(queue, OWNER, InboxFilter(session_id=name), page)["data"]
    return [
        session_json(reading.read_session(queue, key)),
        reading.list_messages(queue, key, page),
        reading.list_turns(queue, key, page),
        list_tasks(queue, OWNER, page, name, None),
        sorted((item | {"id": None} for item in items), key=json.dumps),
    ]


class OneSession(RuleBasedStateMachine):
    def __init__(self, queue, elsewhere):
        super().__init__()
        self.queue, self.elsewhere = queue, elsewhere
        self.name = f"s{next(_names)}"
        self.texts = {}
        self.claims = []
        self.dropped = set()
        # Inputs that ask for no reply, and those whose turn has failed, which are stored later than their place.
        self.notes, self.failed = set(), set()
        # For each reply, by its turn: the inputs that whoever wrote it was answering.
        self.replies = {}
        self.by_person = []
        self.tasks = []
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
            self.texts[self.queue.submit(self.name, text, reply_to=URL, **options)] = text
            if options.get("kind"):
                self.notes.add(text)

    @rule()
    def reply_as_a_person(self):
        said, key = [{"role": "assistant", "content": "by hand"}], OWNER.session(self.name)
        new = NewTurn(session=key, kind="append", input=said, reply_to=URL, options={"as_reply": True})
        self.by_person.append(submit(self.queue, new).id)

    @precondition(lambda self: self.by_person)
    @rule()
    def withdraw_a_reply(self):
        cancel(self.queue, OWNER, self.by_person[-1])

    @rule(pick=picks)
    def retry(self, pick):
        if failed := self.own("id FROM turnlane.turns", "status = 'failed' ORDER BY seq"):
            with suppress(Conflict):
                retry(self.queue, OWNER, failed[pick % len(failed)])

    @rule()
    def resume_and_answer(self):
        patch(self.queue, OWNER.session(self.name), {"paused": False}, answer=True)

    @rule(status=st.sampled_from(["delivered", "delivered", "failed"]))
    def send_a_callback(self, status):
        jobs = self.own("ARRAY[pk::text, fence::text, key] FROM turnlane.jobs", "kind = 'callback'")
        for pk, fence, key in jobs:
            job = {"job_pk": int(pk), "fence": int(fence), "id": key}
            self.queue.db.call("finish_delivery", **job, status=status, retry_in=None, attempt="{}")

    @rule()
    def resend(self):
        for item in self.inbox(kind="failed_delivery")[:1]:
            resend_delivery(self.queue, OWNER, item["delivery_id"])

    @rule()
    def delegate(self):
        self.add()
        if (claim := self.queue.claim(self.name)) and claim.agent:
            wanted = {"agent": "rules", "input": [{"role": "user", "content": "work"}], "rules_of": []}
            wanted |= {"turn_id": new_id("turn"), "hash": 0}
            self.complete(claim, effects={f"task:{(task := new_id('task'))}": [wanted]})
            self.tasks.append(task)
        else:
            self.keep(claim)

    @precondition(lambda self: self.tasks)
    @rule(pick=picks, end=st.sampled_from(["complete", "fail", "cancel", "crash"]))
    def end_a_task(self, pick, end):
        task = self.tasks[pick % len(self.tasks)]
        if end == "cancel":
            cancel_task(self.queue, OWNER, task)
        elif (claim := self.queue.take_over(task)) and end == "complete":
            self.queue.complete(claim)
        elif claim and end == "fail":
            finish_turn(self.queue.db, claim, Outcome(status="failed", error=ERROR))

    @precondition(lambda self: self.tasks)
    @rule()
    def look_at_tasks(self):
        """Each job is done twice, as by a frozen worker and its successor."""
        for pk, fence, key in 2 * self.own(
            "ARRAY[pk::text, fence::text, key] FROM turnlane.jobs", "kind = 'task'"
        ):
            known = {
                "session_pk": self.queue.pk(self.name),
                "tenant": OWNER.tenant,
                "target": 0,
                "details": None,
            }
            end_if_done(self.queue, Job(pk=int(pk), fence=int(fence), key=key, lease_until=0, **known))

    @invariant()
    def each_ended_task_has_one_result(self):
        ended = self.own("id FROM turnlane.tasks", "status <> 'running'")
        results = self.own(
            "options -> 'task' ->> 'id' FROM turnlane.turns", "trigger = 'task' AND root_id = id"
        )
        assert sorted(results) == sorted(ended)

    @rule(write=st.sampled_from(WRITES), on_busy=st.sampled_from(["enqueue", "merge"]))
    def submit_and_write(self, write, on_busy):
        self.add(on_busy=on_busy)
        self.claim_and_write(write)

    @invariant()
    def noting_the_inbox_changes_nothing(self):
        """It follows every step, or one step's recheck would make up for another's missing one."""
        before = self.inbox()
        while note_inboxes(self.queue):
            pass
        assert self.inbox() == before
        if not self.unfinished() and not self.own("id FROM turnlane.deliveries", "status = 'pending'"):
            self.nobody_waits_unseen()
        failed = self.own(
            "id FROM turnlane.turns", "status = 'failed' AND merged_into IS NULL AND input::text <> '[]'"
        )
        if failed and self.own("id FROM turnlane.turns", "true ORDER BY seq DESC LIMIT 1")[0] in failed:
            assert "failed_turn" in [item["kind"] for item in before]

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

    @rule(write=st.sampled_from(WRITES))
    def claim_and_write(self, write):
        if claim := self.queue.claim(self.name):
            self.keep(claim)
            self.write_as_any_attempt(0, write)

    @rule(expire=st.booleans())
    def claim(self, expire):
        self.keep(self.queue.take_over(self.name) if expire else self.queue.claim(self.name))

    @precondition(lambda self: self.claims)
    @rule(pick=picks, write=st.sampled_from(WRITES))
    def write_as_any_attempt(self, pick, write):
        claim, db = self.claims[-1 - pick % min(len(self.claims), 2)], self.queue.db
        with suppress(LeaseLost):
            if write == "requeue":
                requeue_turn(db, claim.session_pk, claim.fence)
            elif write.startswith("finish") or not claim.agent:
                self.keep(self.complete(claim, then=WORKER if write != "finish" else None))
            elif write == "hand over":
                self.keep(self.complete(claim, then=WORKER, effects={"handover:": ["too hard"]}))
            elif write == "retry later":
                requeue_turn(db, claim.session_pk, claim.fence, waiting_for="retry", error=ERROR)
            elif write == "save":
                self.queue.save_progress(claim, TOOL_CALL)
                claim.progress = TOOL_CALL
            elif not claim.progress:
                finish_turn(db, claim, Outcome(status="failed", error=ERROR))
                self.failed |= inputs_of(claim)

    def complete(self, claim, **how):
        following = self.queue.complete(claim, **how)
        if claim.agent or "as_reply" in claim.options:
            self.replies[claim.turn_id] = set(self.stored_inputs() if claim.trigger == "message" else ())
        return following

    def own(self, what, condition):
        query = f"SELECT {what} WHERE session_pk = %s AND {condition}"
        return [value for (value,) in self.queue.sql(query, self.queue.pk(self.name))]

    def inbox(self, **wanted):
        only = InboxFilter(session_id=self.name, **wanted)
        return list_inbox(self.queue, OWNER, only, PageRequest(1000, None, "asc"))["data"]

    def keep(self, claim):
        if claim:
            self.claims.append(claim)

    def unfinished(self):
        return set(self.own("id FROM turnlane.turns", "finished_at IS NULL"))

    def stored_inputs(self):
        return [text for text in self.queue.texts(self.name) if text.startswith("input")]

    @invariant()
    def inputs_are_stored_once_and_in_order(self):
        stored = self.stored_inputs()
        assert len(stored) == len(set(stored))
        in_place = [text for text in stored if text not in self.failed]
        assert in_place == [text for text in self.texts.values() if text in in_place]

    def nobody_waits_unseen(self):
        """Each message has a reply, was withdrawn or has an item. Each reply is delivered or has one too."""
        items = self.inbox()
        delivered = self.own("turn_id FROM turnlane.deliveries", "status = 'delivered'")
        lost = [item["turn_id"] for item in items if item["kind"] == "failed_delivery"]
        assert sorted(self.replies) == sorted({*delivered, *lost} & {*self.replies, *lost})

        answered = set().union(*self.replies.values())
        asking = [item for item in items if item["kind"] in ("failed_turn", "paused_message")]
        listed = {text for item in asking for text in item["text"].splitlines()}
        # An interrupted turn that had called tools keeps its input. The turn that interrupted it stands for it.
        interrupted = self.own("id FROM turnlane.turns", "status = 'cancelled' AND output IS NOT NULL")
        kept = {each["content"] for turn_id in interrupted for each in self.queue.turn(turn_id)["input"]}
        assert set(self.texts.values()) - self.notes - self.dropped - kept <= answered | listed
        assert not answered & listed

    def teardown(self):
        for pick in range(len(self.tasks)):
            self.end_a_task(pick, "complete")
        self.look_at_tasks()
        assert not self.own("id FROM turnlane.tasks", "status = 'running'")
        self.each_ended_task_has_one_result()
        while claim := self.queue.take_over(self.name):
            self.complete(claim)
        assert not self.unfinished()
        while self.own("id FROM turnlane.deliveries", "status = 'pending'"):
            self.send_a_callback("delivered")
        self.nobody_waits_unseen()
        self.inputs_are_stored_once_and_in_order()
        assert set(self.texts.values()) - self.dropped - self.failed <= set(self.stored_inputs())
        [checked] = verify_sessions(self.queue.db, self.queue.signer, {"id": self.name})
        assert checked.problem is None
        self.an_import_elsewhere_is_equal()

    def an_import_elsewhere_is_equal(self):
        lines = export_lines(self.queue, OWNER, Selection(session_id=self.name))
        for received in gathered(each_conversation(map(json.loads, lines))):
            assert import_conversation(self.elsewhere, OWNER, received, None, "keep", ())["whole"]
        for name in (self.name, *self.tasks):
            assert shown(self.elsewhere, name) == shown(self.queue, name)


def test_no_input_is_lost_stored_twice_or_left_waiting_unseen(queue, postgres, redis_url):
    seeded = settings(
        derandomize=True,
        max_examples=60,
        # Shrinking a failure would take longer than the test may.
        phases=["generate"],
        stateful_step_count=50,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    with Queue(postgres.new_migrated_database(), redis_url) as elsewhere:
        run_state_machine_as_test(lambda: OneSession(queue, elsewhere), settings=seeded)
