"""The samples that the console's Cluster page draws."""

import pytest

from tests.support.api import FILES, Api, config, ok
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_samples_count_live_turns_only_and_go_on_with_no_worker(make_stack):
    stack = make_stack(config(), FILES, workers=0)
    api = Api(stack)
    turns = [api.submit(session, "hello") for session in "aaab"]
    api.cancel(turns[1])
    conversations = [{"messages": [{"role": "user", "content": text}]} for text in ("hello", "retry 3600")]
    ok(api.http.post("/v1/replays", json={"conversations": conversations}))
    # By SQL, since reading the route takes a sample too.
    wait_until(lambda: stack.sql("SELECT at FROM samples WHERE backlog = 3"))

    stack.start_worker()
    # Replays count in the metrics: three live turns, and one of the replay's.
    wait_until(
        lambda: 'turns_total{agent="scripted",status="completed"} 4.0' in api.http.get("/metrics").text
    )
    wait_until(lambda: api.status()["backlog"]["replay_queued"])
    stack.sql("UPDATE samples SET backlog = 0")
    samples = ok(api.http.get("/v1/status/samples"))["data"]
    assert samples[-1]["backlog"] == 0
    assert sum(sample["turns"] for sample in samples) == len(turns)
