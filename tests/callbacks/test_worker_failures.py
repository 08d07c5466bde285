import threading

import pytest

from tests.callbacks.calls import delivery_of, seqs, submit
from tests.callbacks.common_agents import AGENTS, FILES
from tests.support.common_stack import SETTINGS
from tests.support.receiver import answer, hang
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack(AGENTS, FILES, env=SETTINGS | {"TURNLANE_LEASE_SECONDS": 2})


def two_turns_with_the_first_in_flight(stack, receiver, session_id):
    """Returns the worker that is sending, which is the only one alive, and the turns."""
    turns = [submit(stack.http, session_id, receiver.url, wait=60) for _ in range(2)]
    wait_until(lambda: receiver.requests)
    return stack.workers[-1], turns


@pytest.mark.slow
def test_a_killed_workers_delivery_is_sent_by_another(stack, receiver):
    receiver.script(hang())
    sender, turns = two_turns_with_the_first_in_flight(stack, receiver, "killed")
    sender.kill()
    stack.start_worker()
    delivery_of(stack.http, turns[1], "delivered")
    assert seqs(receiver.requests) == [1, 1, 2]


@pytest.mark.slow
def test_a_lease_is_renewed_and_a_frozen_senders_late_failure_changes_nothing(stack, receiver):
    release = threading.Event()
    receiver.script(hang(release, then=answer(500)))
    sender, turns = two_turns_with_the_first_in_flight(stack, receiver, "frozen")
    lease = "SELECT due_at, fence FROM jobs JOIN deliveries ON id = key WHERE turn_id = %s"
    [(first_expiry, fence)] = stack.sql(lease, [turns[0]["id"]])
    stack.start_worker()
    wait_until(lambda: stack.sql("SELECT now() - interval '1 s' > %s", [first_expiry])[0][0])
    assert stack.sql(lease, [turns[0]["id"]])[0][1] == fence

    sender.freeze()
    delivery_of(stack.http, turns[1], "delivered")
    release.set()
    sender.thaw()
    sender.terminate()
    sender.wait()
    delivery = delivery_of(stack.http, turns[0])
    assert (delivery["status"], [one["status_code"] for one in delivery["attempts"]]) == ("delivered", [204])
    assert seqs(receiver.requests) == [1, 1, 2]


@pytest.mark.slow
def test_a_stopping_worker_finishes_the_request_in_flight_and_takes_no_more(stack, receiver):
    release = threading.Event()
    receiver.script(hang(release))
    sender, turns = two_turns_with_the_first_in_flight(stack, receiver, "drained")
    sender.terminate()
    wait_until(lambda: "Worker is draining" in sender.log())
    release.set()
    sender.wait()
    assert delivery_of(stack.http, turns[0])["status"] == "delivered"
    assert seqs(receiver.requests) == [1]
    stack.start_worker()
    delivery_of(stack.http, turns[1], "delivered")


@pytest.mark.slow
def test_a_request_that_outlasts_the_drain_is_handed_back_at_once(stack, receiver):
    stack.workers[-1].kill()
    stack.start_worker(env={"TURNLANE_DRAIN_SECONDS": 0, "TURNLANE_LEASE_SECONDS": 600})
    receiver.script(hang())
    sender, turns = two_turns_with_the_first_in_flight(stack, receiver, "handed-back")
    sender.terminate()
    sender.wait()
    stack.start_worker()
    delivery_of(stack.http, turns[1], "delivered")
