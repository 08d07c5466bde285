from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.queue.driver import OWNER, WORKER
from tests.support.waiting import wait_until
from turnlane.core.errors import Unavailable
from turnlane.core.ids import Owner
from turnlane.db.pool import Database
from turnlane.db.revision import SCHEMA
from turnlane.features.sessions.changing import patch
from turnlane.features.sessions.erasing import erase_session
from turnlane.queue import workers
from turnlane.queue.cancel import cancel
from turnlane.queue.claim import LeaseLost, claim_overdue
from turnlane.queue.finish import requeue_turn

TOOL_CALL = [
    {
        "role": "assistant",
        "content": "calling",
        "tool_calls": [{"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "c", "content": "refunded"},
]


def test_only_one_of_many_claims_gets_the_session(queue):
    queue.submit("s")
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: queue.claim("s"), range(16)))
    assert sum(claim is not None for claim in claims) == 1


def test_a_replaced_attempt_can_write_nothing(queue):
    queue.submit("s")
    stale = queue.claim("s")
    current = queue.take_over("s")
    for write in (
        lambda: queue.complete(stale, "late"),
        lambda: queue.save_progress(stale, TOOL_CALL),
        lambda: requeue_turn(queue.db, stale.session_pk, stale.fence),
    ):
        with pytest.raises(LeaseLost):
            write()
    queue.complete(current)
    assert (queue.texts("s"), current.crashes) == (["hi", "reply"], 1)


def test_a_repeated_finish_is_harmless(queue):
    queue.submit("s", "one")
    second = queue.submit("s", "two")
    claim = queue.claim("s")
    assert queue.complete(claim, then=WORKER).turn_id == second
    with pytest.raises(LeaseLost):
        queue.complete(claim)
    assert queue.texts("s") == ["one", "reply"]


def test_an_expired_lease_that_nobody_took_still_finishes(queue):
    queue.submit("s")
    claim = queue.claim("s")
    queue.expire_lease("s")
    assert queue.claim("s", WORKER._replace(lease=0.0)) is None
    assert queue.claim("s", WORKER._replace(worker="other", lease=0.0), take_over=False) is None
    # PostgreSQL has been up for less than this claimant's lease.
    assert queue.claim("s", WORKER._replace(worker="other", lease=1e6)) is None
    queue.complete(claim)
    assert queue.texts("s") == ["hi", "reply"]


def test_a_finish_that_fails_part_way_stores_nothing(queue):
    turn = queue.submit("s", reply_to="http://127.0.0.1:1/")
    claim = queue.claim("s")
    queue.sql("ALTER TABLE turnlane.deliveries ADD CHECK (false)")
    with pytest.raises(psycopg.errors.CheckViolation):
        queue.complete(claim)
    assert (queue.texts("s"), queue.turn(turn)["status"]) == ([], "running")


def test_an_attempt_on_an_erased_session_cannot_touch_its_namesake(queue):
    queue.submit("s", "old")
    stale = queue.claim("s")
    erase_session(queue, OWNER.session("s"))
    queue.submit("s", "new")
    queue.complete(queue.claim("s"))
    with pytest.raises(LeaseLost):
        queue.complete(stale)
    assert queue.texts("s") == ["new", "reply"]


@pytest.mark.parametrize("how", ["cancel", "interrupt", "pause"])
def test_finished_tool_calls_are_kept_however_the_turn_is_stopped(queue, how):
    turn = queue.submit("s", "refund me")
    queue.save_progress(queue.claim("s"), TOOL_CALL)
    if how == "cancel":
        cancel(queue, OWNER, turn)
    elif how == "pause":
        patch(queue, OWNER.session("s"), {"paused": True})
    queue.submit("s", "next", on_busy="interrupt" if how == "interrupt" else None)
    while claim := queue.claim("s"):
        queue.complete(claim)
    assert queue.texts("s")[:4] == ["refund me", "calling", "refunded", "next"]


def test_tenants_take_turns_and_live_sessions_go_before_replays(queue):
    queue.submit("replay", owner=Owner("aaa"))
    queue.sql("UPDATE turnlane.sessions SET priority = 1")
    for n in range(4):
        queue.submit(f"big-{n}", owner=Owner("big"))
    queue.submit("small", owner=Owner("small"))

    order, tenant = [], ""
    while claim := claim_overdue(queue.db, WORKER, grace=0.0, after_tenant=tenant):
        order.append(claim.session_id)
        tenant = claim.tenant
    assert order == ["big-0", "small", "big-1", "big-2", "big-3", "replay"]


def test_a_held_row_does_not_block_the_renewal_of_other_leases(queue):
    for session in ("held", "free"):
        queue.submit(session)
        queue.claim(session)
        queue.expire_lease(session)
    with psycopg.connect(queue.settings.database_url) as holder:
        holder.execute("SELECT FROM turnlane.sessions WHERE id = 'held' FOR UPDATE")
        workers.heartbeat(queue.db, workers.WorkerInfo("worker", "host", 1, [], 1, 600.0))
    assert queue.sql("SELECT id FROM turnlane.sessions WHERE ready_at > now()") == [("free",)]


def test_a_claim_that_waited_for_the_lock_sees_what_was_committed_meanwhile(queue):
    first, second = queue.submit("s"), queue.submit("s")
    pk = queue.pk("s")
    with ThreadPoolExecutor(1) as pool, psycopg.connect(queue.settings.database_url) as holder:
        holder.execute("SELECT FROM turnlane.sessions FOR UPDATE")
        claiming = pool.submit(queue.claim, "s")
        wait_until(lambda: queue.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        holder.execute(
            f"SELECT {SCHEMA}.end_turns(%s, 1, 1, 'cancelled'), {SCHEMA}.release_session(%s, 1)", [pk, pk]
        )
        holder.commit()
        assert claiming.result().turn_id == second
    assert queue.turn(first)["status"] == "cancelled"


def test_a_statement_that_gets_no_answer_is_given_up(queue):
    with closing(Database(queue.settings, patience=0.3)) as db:
        with pytest.raises(Unavailable), db.connect() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(30)")
        assert db.call("tenant_backlog", tenant="default") == 0


def test_calls_at_the_same_moment_share_a_commit_and_get_their_own_answers(queue):
    with ThreadPoolExecutor(32) as pool:
        turn_ids = list(pool.map(lambda n: queue.submit(f"s{n}", f"m{n}"), range(200)))
    assert [queue.turn(turn_id)["session_id"] for turn_id in turn_ids] == [f"s{n}" for n in range(200)]
    assert queue.sql("SELECT count(DISTINCT xmin::text) FROM turnlane.turns")[0][0] < 200


def test_a_locked_or_refused_call_does_not_hold_up_or_fail_those_beside_it(queue):
    queue.submit("held")
    queue.sql("ALTER TABLE turnlane.sessions ADD CHECK (id <> 'refused')")
    with ThreadPoolExecutor(32) as pool, psycopg.connect(queue.settings.database_url) as holder:
        holder.execute("SELECT FROM turnlane.sessions FOR UPDATE")
        names = [{5: "held", 9: "refused"}.get(n, f"s{n}") for n in range(30)]
        calls = {name: pool.submit(queue.submit, name) for name in names}
        held, refused = calls.pop("held"), calls.pop("refused")
        assert [queue.turn(call.result())["seq"] for call in calls.values()] == [1] * 28
        assert isinstance(refused.exception(), psycopg.errors.CheckViolation)
        assert not held.done()
        holder.commit()
        assert queue.turn(held.result())["seq"] == 2
