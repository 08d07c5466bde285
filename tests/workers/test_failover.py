import os
import signal

import pytest

from tests.support.api import FILES, Api, config, scripted, unique
from tests.support.waiting import wait_until
from turnlane.db.revision import SCHEMA

SHORT_LEASE = {"TURNLANE_LEASE_SECONDS": 2}


@pytest.fixture(scope="module")
def cluster(make_module_stack):
    return make_module_stack(
        config(scripted("hasty", timeout_seconds=0.5, max_attempts=1)), FILES, workers=0, env=SHORT_LEASE
    )


@pytest.fixture
def api(cluster):
    yield Api(cluster)
    for worker in cluster.workers:
        worker.stop()


def test_a_killed_workers_turn_is_run_again_by_another(api):
    session, gate = unique(), unique()
    first = api.stack.start_worker()
    turn, following = api.start(session, f"gate {gate}@1"), api.submit(session, "next")
    second = api.stack.start_worker()
    first.kill()

    assert api.wait(following)["output_text"] == "2: next"
    assert api.runs(turn) == [first.pid, second.pid]


@pytest.mark.slow
@pytest.mark.parametrize("with_keeper", [True, False])
def test_a_frozen_workers_reply_is_never_stored(api, with_keeper):
    session, gate = unique(), unique()
    frozen = api.stack.start_worker()
    turn = api.start(session, f"gate {gate}@1;say stale@1;say fresh@2")
    frozen.freeze() if with_keeper else os.kill(frozen.pid, signal.SIGSTOP)
    api.stack.start_worker()
    assert api.wait(turn)["output_text"] == "fresh"

    api.open_gate(gate)
    frozen.thaw()
    wait_until(lambda: "its reply dropped" in frozen.log())
    assert api.texts(session)[1:] == ["fresh"]
    wait_until(lambda: len(api.status()["workers"]) == 2)


@pytest.mark.slow
@pytest.mark.parametrize("has_redis", [True, False])
def test_a_killed_worker_is_not_waited_for_and_a_frozen_one_keeps_its_lease(make_stack, tmp_path, has_redis):
    api = Api(make_stack(config(), FILES, env={"TURNLANE_LEASE_SECONDS": 3600}, workers=0))
    # PostgreSQL must have run for one lease before any takeover.
    api.stack.sql(
        f"CREATE OR REPLACE FUNCTION {SCHEMA}.may_take_over(p_allowed boolean, p_lease double precision)"
        " RETURNS boolean LANGUAGE sql AS 'SELECT p_allowed'"
    )
    env = {} if has_redis else {"TURNLANE_REDIS_URL": f"unix://{tmp_path}/absent"}
    frozen, waiting = api.stack.start_worker(concurrency=1, env=env), api.start("frozen", "gate thaw")
    frozen.freeze()
    killed, turn = api.stack.start_worker(), api.start("killed", "gate never@1")
    survivor = api.stack.start_worker()
    # A worker's first heartbeat can come before its connection to Redis.
    wait_until(
        lambda: api.stack.sql("SELECT heard_at FROM turnlane.workers WHERE pid = %s", [killed.pid])[0][0]
    )
    killed.kill()

    assert (api.wait(turn)["status"], api.runs(turn)) == ("completed", [killed.pid, survivor.pid])
    frozen.thaw()
    api.open_gate("thaw")
    assert (api.wait(waiting)["attempts"], api.runs(waiting)) == (1, [frozen.pid])


@pytest.mark.slow
def test_sigterm_lets_running_turns_finish_and_starts_no_more(api):
    session, gate = unique(), unique()
    old = api.stack.start_worker()
    turn, following = api.start(session, f"gate {gate}"), api.submit(session, "next")
    old.terminate()
    wait_until(lambda: [worker["draining"] for worker in api.status()["workers"]] == [True])
    new = api.stack.start_worker()
    api.open_gate(gate)

    assert old.wait(30) == 0
    api.wait(following)
    assert (api.runs(turn), api.runs(following)) == ([old.pid], [new.pid])


@pytest.mark.slow
def test_turns_that_outlast_the_grace_period_are_handed_back_at_once(api):
    old = api.stack.start_worker(env={"TURNLANE_DRAIN_SECONDS": 0.2, "TURNLANE_LEASE_SECONDS": 600})
    turn = api.start(unique(), "hang@1")
    old.terminate()
    assert old.wait(30) == 0
    assert (api.get(turn)["status"], api.get(turn)["waiting_for"]) == ("queued", "no_worker")
    api.stack.start_worker()
    assert api.wait(turn)["status"] == "completed"


@pytest.mark.slow
def test_a_turn_that_kills_its_worker_fails_alone(api):
    gate, bomb = unique(), unique()
    session = unique()
    worker = api.stack.start_worker()
    neighbours = [api.start(unique(), f"gate {gate}") for _ in range(3)]
    deadly, following = api.start(session, f"gate {bomb}@1;crash"), api.submit(session, "next")
    api.open_gate(bomb)

    def supervise():
        nonlocal worker
        if not worker.alive:
            worker = api.stack.start_worker(wait=False)
        return api.get(deadly)["finished_at"]

    wait_until(supervise)
    api.open_gate(gate)
    assert api.get(deadly)["error"]["code"] == "worker_crashed"
    assert [api.wait(turn)["status"] for turn in neighbours] == ["completed"] * 3
    assert api.wait(following)["output_text"] == "0: next"
    assert worker.alive


@pytest.mark.slow
def test_a_hung_turn_fails_alone_and_a_worker_full_of_them_exits(api):
    session = unique()
    worker = api.stack.start_worker(concurrency=3)
    assert api.run(session, "hang", agent="hasty")["error"]["code"] == "timeout"
    assert api.chat(session, "next") == "0: next"
    api.run(session, "hang")
    assert worker.wait(60) == 1


@pytest.mark.slow
def test_engines_that_all_compute_at_once_lose_no_lease(api):
    gate, stop = unique(), unique()
    busy = api.stack.start_worker(concurrency=64)
    turns = [api.submit(unique(), f"gate {gate};compute {stop}") for _ in range(64)]
    wait_until(lambda: api.status()["backlog"]["running"] == 64)
    api.stack.start_worker()
    api.open_gate(gate)
    [(lease_end,)] = api.stack.sql("SELECT max(ready_at) + interval '3 s' FROM turnlane.sessions")
    wait_until(lambda: api.stack.sql("SELECT now() > %s", [lease_end])[0][0])
    api.open_gate(stop)
    assert [api.wait(turn)["attempts"] for turn in turns] == [1] * 64
    assert busy.alive
