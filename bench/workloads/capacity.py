"""1,000 sessions at once on a 10 s engine, with two workers of 500 slots."""

import asyncio
import statistics

from bench.load import one_session
from bench.meters import CpuMeter, peaks, resident_mb
from bench.results import Target
from bench.systems import turnlane

TURNS = 3
TARGETS = [
    Target("% of the ideal rate", "at least", 90),
    Target("workers' MB", "under", 400),
    Target("PostgreSQL connections", "at most", 30),
]


async def measure(quick):
    sessions, seconds = (20, 0.5) if quick else (1000, 10)
    with turnlane.start(workers=2, concurrency=sessions // 2) as system:
        processes = system.processes
        gauges = {
            "workers' MB": lambda: resident_mb(processes["workers"]),
            "PostgreSQL connections": system.postgres_connections,
        }
        cpu = CpuMeter(processes)
        engine = {"agent": "slow", "metadata": {"seconds": seconds}}
        async with peaks(gauges) as highest:
            trips = await asyncio.gather(*(one_session(system, TURNS, **engine) for _ in range(sessions)))
        # Every session always has one turn under way, so the rate is their number over the mean round trip.
        ramped_up = statistics.mean(trip for session in trips for trip in session[1:])
        return {
            "% of the ideal rate": 100 * seconds / ramped_up,
            "turns/s": sessions / ramped_up,
            "slowest first turn, s": max(session[0] for session in trips),
            **highest,
            "cpu": cpu.per_turn(sessions * TURNS),
        }
