"""Delegation through worker kills."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.waiting import wait_until
from tests.tasks.common_agents import FILES

pytestmark = pytest.mark.slow

PARENTS, EACH = 200, 5
AGENTS = """
default_agent = "crew"
[agents]
crew = {engine = "python", target = "crew:reply", delegates = ["crew-hand"], max_attempts = 30}
crew-hand = {engine = "python", target = "crew:reply", max_attempts = 30}
"""


@pytest.mark.timeout(600)
def test_a_thousand_tasks_give_a_thousand_results_and_hold_up_no_parent(make_stack):
    stack = make_stack(AGENTS, FILES, workers=2, concurrency=640, env={"TURNLANE_LEASE_SECONDS": 4})
    api, parents = Api(stack), [f"parent-{number}" for number in range(PARENTS)]

    def count(rows):
        return stack.sql(f"SELECT count(*) FROM {rows}")[0][0]

    def kill_at(rows, least):
        wait_until(lambda: count(rows) >= least, timeout=200)
        next(worker for worker in stack.workers if worker.alive).kill()
        stack.start_worker()

    def talk(parent):
        work = ([["rest", "gate"], ["say", f"{parent}.{n}"]] for n in range(EACH))
        api.submit(parent, json.dumps([["delegate", each] for each in work]))
        return api.chat(parent, json.dumps([["say", "here"]]))

    with ThreadPoolExecutor(16) as clients:
        replies = clients.map(talk, parents)
        kill_at("tasks", 100)
        kill_at("tasks", 600)
        assert list(replies) == ["here"] * PARENTS
    assert count("tasks WHERE status = 'running'") == count("tasks") == PARENTS * EACH

    api.open_gate("gate")
    kill_at("tasks WHERE status <> 'running'", 50)
    kill_at("tasks WHERE status <> 'running'", 500)
    wait_until(
        lambda: not count("jobs WHERE kind = 'task'") + count("turns WHERE finished_at IS NULL"), timeout=200
    )
    results = stack.sql(
        "SELECT s.id, output_text FROM turns JOIN sessions s ON s.pk = session_pk WHERE trigger = 'task'"
    )
    assert sorted(results) == [
        (each, f"completed: rested {each}.{n}") for each in sorted(parents) for n in range(EACH)
    ]
    assert count("turns WHERE attempts > 1")
