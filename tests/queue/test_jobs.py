"""The transitions of a job, with the test playing the worker."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from turnlane.queue.jobs import claim_jobs, drop_job, put_job, renew_jobs, take_job


@pytest.fixture
def put(queue):
    queue.submit("s")

    def put(key, in_seconds=0, kind="test"):
        with queue.db.transaction() as db:
            put_job(db, queue.pk("s"), kind, key, datetime.now(UTC) + timedelta(seconds=in_seconds))

    return put


def claim(queue, lease=600.0, limit=10):
    return claim_jobs(queue.db, "test", limit=limit, each=10, busy={}, full_tenants=[], lease=lease)


def take(queue, job):
    with queue.db.transaction() as db:
        return take_job(db, job) is not None


def test_due_jobs_of_the_kind_are_claimed_once_and_oldest_first(queue, put):
    put("second", -1), put("later", 600), put("first", -2), put("other", kind="other")
    assert [job.key for job in claim(queue)] == ["first", "second"]
    assert claim(queue) == []


def test_a_job_whose_lease_ran_out_is_done_only_by_its_successor(queue, put):
    put("key")
    [stale], [successor] = claim(queue, lease=0.0), claim(queue)
    renew_jobs(queue.db, [stale], 600.0)
    assert not stale.holds_lease()
    assert [take(queue, job) for job in (stale, successor, successor)] == [False, True, False]
    assert queue.sql("SELECT 1 FROM turnlane.jobs") == []


@pytest.mark.parametrize("dropped_first", [False, True])
def test_a_job_that_is_set_again_after_its_claim_keeps_its_new_time(queue, put, dropped_first):
    put("key")
    [stale] = claim(queue)
    if dropped_first:
        with queue.db.transaction() as db:
            drop_job(db, queue.pk("s"), "test", "key")
    put("key", 600)
    assert not take(queue, stale)
    assert queue.sql("SELECT leased, due_at > now() + '9 minutes' FROM turnlane.jobs") == [(False, True)]


def test_a_job_does_not_wait_for_a_locked_session_and_soon_comes_due_again(queue, put):
    put("key")
    [job] = claim(queue)
    with psycopg.connect(queue.settings.database_url) as holder:
        holder.execute("SELECT FROM turnlane.sessions FOR NO KEY UPDATE")
        assert not take(queue, job)
    assert queue.sql("SELECT leased, due_at < now() + '1 second' FROM turnlane.jobs") == [(False, True)]


def test_a_job_whose_work_is_rolled_back_is_not_ended(queue, put):
    put("key")
    [job] = claim(queue)
    with pytest.raises(ZeroDivisionError), queue.db.transaction() as db:
        assert take_job(db, job)
        raise ZeroDivisionError
    assert take(queue, job)
