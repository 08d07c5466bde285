"""One session of 1,000 turns, in which the engine is given the whole history each time."""

from bench.load import one_session
from bench.meters import CpuMeter, percentile
from bench.results import Target

SYSTEMS = ("turnlane", "restate")
TARGETS = [Target("turns/s", "at least", 2, "restate")]


async def measure(system, quick):
    await one_session(system, 5)
    cpu = CpuMeter(system.processes)
    trips = await one_session(system, 20 if quick else 1000)
    return {
        "turns/s": len(trips) / sum(trips),
        "p50 of the last 100, ms": percentile(trips[-100:], 0.5) * 1000,
        "cpu": cpu.per_turn(len(trips)),
    }
