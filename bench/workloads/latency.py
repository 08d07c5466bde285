"""The round trip of one session at a time on an instant engine."""

import time

from bench.load import SESSION_TURNS, one_session
from bench.meters import CpuMeter, percentile
from bench.results import Target
from bench.workloads import throughput

PEERS = throughput.PEERS
TARGETS = [Target("p50 ms", "at most", 1.0, "restate")]


async def measure(system, quick):
    cpu = CpuMeter(system.processes)
    end = time.monotonic() + (0 if quick else 0.4)
    trips = []
    while not trips or time.monotonic() < end:
        trips += await one_session(system, 5 if quick else SESSION_TURNS)
    return {
        "p50 ms": percentile(trips, 0.5) * 1000,
        "p95 ms": percentile(trips, 0.95) * 1000,
        "cpu": cpu.per_turn(len(trips)),
    }
