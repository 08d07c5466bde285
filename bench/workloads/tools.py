"""32 sessions at once. Each turn is two model calls and one tool call, on an instant stand-in."""

from bench.results import Target
from bench.workloads import throughput

PEERS = ("restate", "dbos", "baseline")
TARGETS = [Target("turns/s", "at least", 1.0, "restate")]


async def measure(system, quick):
    return await throughput.measure(system, quick, agent="tools")
