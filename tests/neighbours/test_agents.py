"""Agents that block their event loop, hold threads or reply with too much."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engines.attempts import Subject, python
from tests.support.api import Api
from tests.support.waiting import wait_until
from turnlane.engines.running import MAX_REPLY_CHARACTERS

CODE = """
import time


async def reply(turn):
    if turn.text == "block":
        time.sleep(3600)
    return "ok"
"""
CONFIG = "".join(
    f'[agents.{name}]\nengine = "python"\ntarget = "code_of_agents:reply"\n{settings}\n'
    for name, settings in {"blocker": "", "beside": "", "apart": 'event_loop = "own"'}.items()
)


@pytest.mark.slow
def test_a_worker_whose_loop_stays_blocked_says_where_and_makes_way(make_stack):
    api = Api(make_stack(CONFIG, {"code_of_agents.py": CODE}, env={"TURNLANE_BLOCKED_LOOP_SECONDS": 6}))
    worker = api.stack.workers[0]
    blocker = api.submit("blocker", "block", agent="blocker")
    wait_until(lambda: "code_of_agents.py:7" in worker.log())
    beside = api.submit("beside", "hi", agent="beside")
    assert api.chat("apart", "hi", agent="apart") == "ok"

    assert worker.wait() == 1
    assert api.stack.sql("SELECT crashes FROM turns WHERE id = %s", [blocker["id"]]) == [(1,)]
    api.cancel(blocker)
    api.stack.start_worker()
    assert api.wait(beside)["output_text"] == "ok"


def test_threads_that_async_agents_hold_are_not_a_shared_few():
    together = threading.Barrier(50, timeout=60)

    async def reply(turn):
        return str(await asyncio.to_thread(together.wait))

    agent = python(reply)
    with ThreadPoolExecutor(50) as pool:
        assert len(set(pool.map(lambda _: agent.run().output[0]["content"], range(50)))) == 50


def test_agents_share_a_loop_unless_they_name_another():
    async def reply(turn):
        return str(id(asyncio.get_running_loop()))

    agents = (python(reply), python(reply), Subject("python", target=reply, event_loop="own"))
    first, second, apart = (agent.run().output[0]["content"] for agent in agents)
    assert first == second != apart


def test_a_reply_or_a_state_past_its_limit_fails_at_once():
    large = "x" * MAX_REPLY_CHARACTERS
    errors = python(lambda turn: large).error(), python(lambda turn: turn.state.update(a=large) or "").error()
    assert [(error.code, error.retryable) for error in errors] == [
        ("invalid_reply", False),
        ("invalid_state", False),
    ]
