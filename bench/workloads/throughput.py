"""32 sessions at once on an instant engine. Each client submits, waits for the reply, and submits again."""

from bench.load import talk_for
from bench.meters import CpuMeter
from bench.results import Target

CLIENTS = 32
PEERS = ("restate", "floor", "textbook", "dbos", "aegra", "baseline")
TARGETS = [Target("turns/s", "at least", 1.2, "restate")]


async def measure(system, quick, **options):
    clients, seconds = (4, 0.3) if quick else (CLIENTS, 1.5)
    cpu = CpuMeter(system.processes)
    turns, seconds = await talk_for(system, clients, seconds, **options)
    return {"turns/s": turns / seconds, "cpu": cpu.per_turn(turns)}
