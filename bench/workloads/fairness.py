"""How soon a tenant's turns start behind another's backlog of 5,000 sessions on a 0.5 s engine."""

import statistics
from datetime import datetime

from bench.load import expect, until
from bench.results import Target
from bench.systems import turnlane

PROBES = 5
TARGETS = [Target("longest wait to start, s", "at most", 2)]


def wait_of(turn):
    return (
        datetime.fromisoformat(turn["started_at"]) - datetime.fromisoformat(turn["created_at"])
    ).total_seconds()


async def measure(quick):
    backlog, slots = (100, 4) if quick else (5000, 256)
    # With a worker from the start, turns would end as fast as they were submitted.
    with turnlane.start(workers=0, concurrency=slots) as busy:
        other = turnlane.Turnlane(busy.stack, busy.stack.new_key("other"))
        await busy.submit_many(backlog + 2 * slots, agent="slow", metadata={"seconds": 0.5})
        busy.stack.start_worker()
        await until(lambda: busy.count("turns WHERE status <> 'queued'") >= slots)
        backlogs, waits = [], []
        for _ in range(PROBES):
            backlogs.append(busy.count("turns WHERE status = 'queued'"))
            waits += map(wait_of, await other.collect(await other.submit_many(1)))
        expect(backlogs[-1] > 0, True)
        busy.check_stored_replies()
    return {
        "longest wait to start, s": max(waits),
        "median wait, s": statistics.median(waits),
        "backlog at the first turn": backlogs[0],
        "backlog at the last turn": backlogs[-1],
    }
