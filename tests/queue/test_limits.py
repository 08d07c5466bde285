from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.queue.driver import WORKER
from turnlane.core.errors import Overloaded
from turnlane.queue import workers
from turnlane.queue.submit import Limits

INFO = workers.WorkerInfo(WORKER.worker, "host", 1, WORKER.agents, 4, 600)


def test_turns_that_arrive_together_do_not_get_past_the_limit(queue):
    with ThreadPoolExecutor(12) as pool:
        sent = [pool.submit(queue.submit, "s", limits=Limits(5, 100, 100)) for _ in range(24)]
    assert [type(each.exception()) for each in sent].count(Overloaded) == 19


@pytest.mark.parametrize(("limits", "seconds"), [(Limits(100, 3, 100), 60), (Limits(100, 100, 3), 86_400)])
def test_a_rate_refuses_until_its_oldest_turn_is_old_enough(queue, limits, seconds):
    first, *_ = [queue.submit("s", limits=limits, idempotency_key=str(n)) for n in range(3)]
    with pytest.raises(Overloaded) as refused:
        queue.submit("s", limits=limits)
    assert seconds / 2 < refused.value.retry_after <= seconds
    assert queue.submit("s", limits=limits, idempotency_key="0") == first
    queue.sql("UPDATE turnlane.turns SET created_at = now() - interval '25 hours' WHERE seq = 1")
    queue.submit("s", limits=limits)


def test_a_live_worker_keeps_a_lease_that_it_could_not_renew(queue):
    workers.heartbeat(queue.db, INFO)
    queue.submit("s")
    queue.claim("s")
    assert queue.take_over("s") is None
    workers.retire_worker(queue.db, WORKER.worker)
    assert queue.take_over("s").crashes == 1


def test_a_capped_tenants_backlog_wakes_no_worker(queue):
    queue.submit("running")
    queue.submit("waiting")
    queue.claim("running")
    assert workers.read_overview(queue.db, INFO, grace=0).overdue
    queue.sql("UPDATE turnlane.tenants SET max_running = 1")
    assert not workers.read_overview(queue.db, INFO, grace=0).overdue


def test_a_full_session_takes_a_channels_message_so_that_other_customers_are_heard(queue):
    queue.settings = queue.settings.model_copy(update={"max_session_backlog": 1})
    queue.submit("s")
    with pytest.raises(Overloaded):
        queue.submit("s")
    assert queue.turn(queue.submit("s", options={"relayed": True}))["seq"] == 2
