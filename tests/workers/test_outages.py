import pytest
import redis

from tests.support.api import FILES, Api, config, error_of, unique
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def api(make_module_stack):
    env = {"TURNLANE_LEASE_SECONDS": 2}
    return Api(make_module_stack(config(), FILES, private=True, workers=2, concurrency=4, env=env))


def all_slots_work(api):
    gate = unique()
    turns = [api.submit(unique(), f"gate {gate}") for _ in range(8)]
    wait_until(lambda: all(map(api.runs, turns)))
    api.open_gate(gate)
    return all(api.wait(turn)["status"] == "completed" for turn in turns)


def test_without_postgresql_submits_get_503_and_finished_replies_are_kept(api):
    session, gate, postgres = unique(), unique(), api.stack.postgres
    turn = api.start(session, f"gate {gate}")
    [(lease_end,)] = api.stack.sql("SELECT max(ready_at) FROM turnlane.sessions")
    postgres.kill()
    api.open_gate(gate)

    refused = api.post(session, "lost?")
    assert (error_of(refused, 503)["code"], refused.headers["Retry-After"]) == ("database_unavailable", "1")
    assert (api.http.get("/readyz").status_code, api.http.get("/healthz").status_code) == (503, 200)
    wait_until(lambda: lease_end.now(lease_end.tzinfo) > lease_end)
    postgres.start()

    assert api.wait(turn)["status"] == "completed"
    assert len(api.runs(turn)) == 1
    assert all_slots_work(api)


def as_replica(server, on):
    with redis.Redis.from_url(server.server.url()) as client:
        # A port on this machine that nothing listens on.
        client.replicaof(*(("127.0.0.1", 1) if on else ("NO", "ONE")))


def as_full(server, on):
    with redis.Redis.from_url(server.server.url()) as client:
        client.config_set("maxmemory", 1 if on else 0)


REDIS_FAULTS = {
    "killed": lambda server, on: server.kill() if on else server.start(),
    "frozen": lambda server, on: server.freeze() if on else server.thaw(),
    "read-only": as_replica,
    "full": as_full,
}


@pytest.mark.parametrize("fault", REDIS_FAULTS)
def test_without_redis_turns_are_accepted_and_answered(api, fault):
    gate = unique()
    running = api.start(unique(), f"gate {gate}")
    REDIS_FAULTS[fault](api.stack.redis, True)
    assert api.chat(unique(), "hi") == "0: hi"
    wait_until(lambda: api.http.get("/readyz").json() == {"status": "ok", "redis": False})
    wait_until(lambda: "Redis" in api.stack.web.log())
    with api.events(running) as events:
        api.open_gate(gate)
        assert list(events)[-1].data["status"] == "completed"
    assert all_slots_work(api)

    REDIS_FAULTS[fault](api.stack.redis, False)
    wait_until(lambda: api.http.get("/readyz").json()["redis"])
    assert all_slots_work(api)


def test_a_lease_whose_claim_never_reached_its_worker_is_freed(api):
    session = unique()
    turn = api.until(api.submit(session, "retry 3000@1"), waiting_for="retry")
    api.stack.sql(
        "WITH due AS (UPDATE turnlane.turns SET not_before = NULL, status = 'running' WHERE id = %s)"
        " UPDATE turnlane.sessions SET worker = %s, fence = fence + 1 WHERE id = %s",
        [turn["id"], turn["worker"], session],
    )
    assert api.wait(turn)["status"] == "completed"
