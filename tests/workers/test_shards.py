import json

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import FILES, Api, config, ok, scripted, unique
from tests.support.waiting import wait_until
from turnlane.core.ids import SessionKey, shard_owner


def test_the_hash_of_a_session_key_never_changes():
    assert SessionKey("default", "", "alice").stable_hash() == 472514044


def test_a_worker_that_leaves_moves_only_its_own_shards():
    before = [shard_owner(shard, "abcd") for shard in range(64)]
    after = [shard_owner(shard, "abc") for shard in range(64)]
    assert set(before) == set("abcd")
    assert all(old in (new, "d") for old, new in zip(before, after, strict=True))


@pytest.mark.slow
def test_shards_follow_the_live_workers_and_sessions_their_shards(make_stack):
    api = Api(stack := make_stack(config(), FILES, workers=2))
    sessions = [unique() for _ in range(16)]

    def every_session_runs_on_its_owner():
        owners = {shard: worker["id"] for worker in api.status()["workers"] for shard in worker["shards"]}
        assert sorted(owners) == list(range(64))
        return all(
            api.run(session, "hi")["worker"] == owners[SessionKey("default", "", session).stable_hash() % 64]
            for session in sessions
        )

    wait_until(every_session_runs_on_its_owner)
    stack.workers[0].stop()
    stack.start_worker()
    wait_until(every_session_runs_on_its_owner)

    status = json.loads(stack.cli("status", "--json", check=True).stdout)
    assert {worker["pid"] for worker in status["workers"]} == {worker.pid for worker in stack.workers[1:]}
    assert stack.cli("worker", "--health").returncode == 0

    turns = stack.sql("SELECT count(*) FROM turnlane.turns")[0][0]
    with stack.client(url=stack.start_web().url) as second_web:
        for http in (stack.http, second_web):
            families = text_string_to_metric_families(http.get("/metrics").text)
            values = {sample.name: sample.value for family in families for sample in family.samples}
            assert values["turnlane_turns_total"] == values["turnlane_turn_seconds_count"] == turns
            assert (values["turnlane_slots"], values["turnlane_slots_wanted"]) == (32, 0)
    assert sum(sample["turns"] for sample in ok(stack.http.get("/v1/status/samples"))["data"]) == turns


@pytest.mark.slow
def test_workers_without_a_shard_or_a_wake_up_still_work(make_stack):
    stack = make_stack(config(), FILES, workers=0)
    stack.sql("UPDATE turnlane.installation SET shards = 1")
    api = Api(stack)
    turns = [api.submit(unique(), "gate open") for _ in range(4)]
    assert turns[0]["waiting_for"] == "no_worker"
    assert stack.cli("worker", "--health").returncode == 1
    with redis.Redis.from_url(stack.redis_url) as client:
        wait_until(lambda: client.llen("turnlane.shard.0") == 4)
        client.flushdb()

    workers = [stack.start_worker(concurrency=2) for _ in range(2)]
    wait_until(lambda: all(map(api.runs, turns)))
    assert {api.runs(turn)[0] for turn in turns} == {worker.pid for worker in workers}


@pytest.mark.slow
def test_a_new_agents_turn_waits_for_a_worker_that_has_it(make_stack):
    api = Api(stack := make_stack(config(), FILES))
    (stack.folder / "turnlane.toml").write_text(config(scripted("new")))
    stack.web.stop()
    stack.start_web()
    turn = api.submit(unique(), "hi", agent="new")
    api.chat(unique(), "the old worker is at work")
    assert api.get(turn)["waiting_for"] == "no_worker"
    new = stack.start_worker()
    assert api.wait(turn)["attempts"] == 1
    assert api.runs(turn) == [new.pid]
