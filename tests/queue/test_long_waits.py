"""A customer who has waited long stays in the inbox, whatever the wait is for."""

import pytest

from tests.queue.driver import OWNER
from tests.support.api import unique
from turnlane.core.pages import PageRequest
from turnlane.features.callbacks.deliveries import forget_old_deliveries
from turnlane.features.inbox.changing import change_item
from turnlane.features.inbox.noting import note_inboxes
from turnlane.features.inbox.reading import InboxFilter, list_inbox
from turnlane.features.sessions.changing import patch
from turnlane.features.sessions.erasing import erase_expired
from turnlane.features.turns.delayed import recheck_delayed_turns
from turnlane.queue.finish import requeue_turn
from turnlane.queue.submit import NewTurn, submit
from turnlane.queue.workers import WorkerInfo, heartbeat


@pytest.fixture
def name():
    return unique()


def inbox(queue, name):
    return list_inbox(queue, OWNER, InboxFilter(session_id=name), PageRequest(100, None, "asc"))["data"]


def note(queue):
    while note_inboxes(queue):
        pass


def age(queue, turn_id):
    queue.sql(
        "UPDATE turnlane.turns SET created_at = created_at - interval '6 min',"
        " started_at = started_at - interval '6 min' WHERE id = %s",
        turn_id,
    )


def reply(queue, name, text):
    said = [{"role": "assistant", "content": text}]
    new = NewTurn(session=OWNER.session(name), input=said, kind="append", options={"as_reply": True})
    return submit(queue, new).id


def test_a_message_that_no_worker_takes_has_one_item_until_it_is_answered(queue, name):
    turn_id = queue.submit(name, "Anybody there?")
    assert inbox(queue, name) == []
    age(queue, turn_id)
    [item] = inbox(queue, name)
    assert (item["kind"], item["text"], item["turn_id"]) == ("delayed_turn", "Anybody there?", turn_id)
    assert "worker" in item["reason"]
    note(queue)
    claim = queue.claim(name)
    assert [each["id"] for each in inbox(queue, name)] == [item["id"]]
    queue.complete(claim)
    assert inbox(queue, name) == []


def test_a_slow_first_attempt_has_no_item_while_its_worker_lives_but_the_message_behind_it_has(queue, name):
    first = queue.submit(name, "Research this.")
    claim = queue.claim(name)
    age(queue, first)
    age(queue, queue.submit(name, "Hello?"))
    heartbeat(queue.db, WorkerInfo("worker", "host", 1, ["rules"], slots=1, lease=600))
    listed = [item["text"] for item in inbox(queue, name)]
    queue.sql("DELETE FROM turnlane.workers WHERE id = 'worker'")
    assert listed == ["Hello?"]
    assert [item["text"] for item in inbox(queue, name)] == ["Research this.", "Hello?"]
    queue.complete(claim)
    queue.complete(queue.claim(name))


def test_a_wait_for_the_budget_has_an_item_at_once(queue, name):
    turn_id = queue.submit(name)
    claim = queue.claim(name)
    requeue_turn(queue.db, claim.session_pk, claim.fence, waiting_for="budget")
    # The month may be about to turn.
    queue.sql("UPDATE turnlane.turns SET not_before = now() + interval '1 day' WHERE id = %s", turn_id)
    assert [item["reason"] for item in inbox(queue, name)] == ["The monthly budget is used up."]


def test_a_persons_reply_does_not_wait_for_a_delayed_message_and_has_an_item_if_it_is_late(queue, name):
    turn_id = queue.submit(name)
    age(queue, turn_id)
    age(queue, reply(queue, name, "By hand."))
    assert [(item["text"], item["actions"]) for item in inbox(queue, name)] == [("By hand.", [])]
    while claim := queue.claim(name):
        queue.complete(claim, "By hand.")
    assert queue.turn(turn_id)["skipped"] == "answered"
    assert queue.texts(name) == ["hi", "By hand."] and inbox(queue, name) == []


def test_workers_find_a_delayed_turn_with_no_read_of_the_inbox(queue, name):
    age(queue, queue.submit(name))
    while recheck_delayed_turns(queue):
        pass
    assert queue.sql("SELECT 1 FROM turnlane.inbox_changes WHERE session_pk = %s", queue.pk(name))
    queue.complete(queue.claim(name))


@pytest.mark.parametrize("status", ["failed", "unknown"])
def test_retention_keeps_a_lost_reply_until_its_item_is_dismissed(queue, name, status):
    queue.submit(name, reply_to="http://127.0.0.1:9/")
    queue.complete(queue.claim(name))
    pk = queue.pk(name)
    queue.sql("DELETE FROM turnlane.jobs WHERE session_pk = %s", pk)
    queue.sql(
        "UPDATE turnlane.deliveries SET status = %s, finished_at = now() - interval '1 year'"
        " WHERE session_pk = %s",
        status,
        pk,
    )
    queue.db.call("recheck_inbox", session_pk=pk)
    forget_old_deliveries(queue)
    note(queue)
    forget_old_deliveries(queue)
    [item] = inbox(queue, name)
    change_item(queue, OWNER, item["id"], {"dismissed": True}, False)
    forget_old_deliveries(queue)
    assert queue.sql("SELECT 1 FROM turnlane.deliveries WHERE session_pk = %s", pk) == []


def test_a_session_does_not_expire_while_a_message_waits_for_the_person_who_paused_it(queue, name):
    patch(queue, OWNER.session(name), {"paused": True})
    queue.submit(name, "Anybody there?")
    queue.complete(queue.claim(name))
    pk = queue.pk(name)
    queue.sql("UPDATE turnlane.sessions SET expires_at = now() WHERE pk = %s", pk)
    erase_expired(queue)
    note(queue)
    erase_expired(queue)
    [item] = inbox(queue, name)
    change_item(queue, OWNER, item["id"], {"dismissed": True}, False)
    erase_expired(queue)
    assert queue.sql("SELECT 1 FROM turnlane.sessions WHERE pk = %s", pk) == []
