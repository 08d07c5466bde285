"""Usage against the model server's own count.

The two are equal through faults that take no turn from its worker. A worker that is killed or frozen can lose the
call that it had not saved, so then the totals may be short: by no more than one call for each attempt taken over.
"""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.chaos.faults import SHORT_LEASE, Faults
from tests.support.model_server import USAGE, ModelServer
from tests.support.waiting import wait_until
from turnlane.sdk import Client

CONFIG = 'default_agent = "model"\n[agents.model]\nengine = "openai"\nmodel = "gpt-4o"\nbase_url = "{}"'
CLIENTS = 4


def under_load(stack, model, kinds):
    done = threading.Event()
    faults = Faults(stack, SimpleNamespace(primary=stack.postgres), random.Random(1), 1, SHORT_LEASE)

    def talk(number):
        turns = 0
        with Client(stack.url, stack.key, retry_seconds=120) as client:
            while not done.wait(0.05):
                client.chat(f"{kinds[0]}-{number}-{turns // 5}", "Hello")
                turns += 1
        return turns

    with ThreadPoolExecutor(CLIENTS) as pool:
        talking = [pool.submit(talk, number) for number in range(CLIENTS)]
        try:
            for kind in kinds:
                model.wait_for_requests(len(model.requests) + 3 * CLIENTS)
                getattr(faults, kind)()
        finally:
            done.set()
    return sum(each.result() for each in talking)


@pytest.mark.slow
def test_usage_is_the_model_servers_count_but_for_calls_that_died_with_their_worker(make_stack):
    with ModelServer() as model:
        env = {"TURNLANE_LEASE_SECONDS": SHORT_LEASE, "OPENAI_API_KEY": "unused"}
        stack = make_stack(CONFIG.format(model.url), env=env, private=True, workers=2)

        def total():
            return stack.http.get("/v1/usage").json()["data"][0]

        def taken_over():
            return stack.sql("SELECT sum(crashes) FROM turns")[0][0]

        turns = under_load(stack, model, ["kill_redis", "crash_postgres", "replace_worker"])
        assert (total()["turns"], total()["input_tokens"]) == (
            turns,
            len(model.requests) * USAGE["prompt_tokens"],
        )

        turns += under_load(stack, model, ["kill_worker", "freeze_worker"])
        wait_until(lambda: total()["model_calls"] >= len(model.requests) - taken_over())
        assert total()["turns"] == turns <= total()["model_calls"] <= len(model.requests)
