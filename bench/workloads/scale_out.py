"""Four workers of 8 slots against one, each working off a backlog on a 0.5 s engine."""

from bench.load import until
from bench.results import Target
from bench.systems import turnlane

SLOTS = 8
TARGETS = [Target("four / one", "at least", 3.6)]


async def rate(system, slots, rounds):
    submitted = await system.submit_many(slots * rounds, agent="slow", metadata={"seconds": 0.5})
    await until(lambda: not system.count("sessions WHERE ready_at IS NOT NULL"), interval=0.5)
    await system.collect(submitted)
    query = "SELECT started_at FROM turns WHERE id = ANY(%s) ORDER BY 1"
    starts = [row[0] for row in system.stack.sql(query, [[turn_id for turn_id, _ in submitted]])]
    # Without the first round and the last, when there was no backlog.
    first, last = slots, len(starts) - slots
    return (last - first) / (starts[last] - starts[first]).total_seconds()


async def measure(quick):
    rounds = 3 if quick else 12
    with turnlane.start(concurrency=SLOTS) as system:
        one = await rate(system, SLOTS, rounds)
        for _ in range(3):
            system.stack.start_worker()
        four = await rate(system, 4 * SLOTS, rounds)
    return {"four / one": four / one, "turns/s, one worker": one, "turns/s, four workers": four}
