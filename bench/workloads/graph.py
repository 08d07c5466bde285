"""32 conversations of five turns at once with a LangGraph agent. Each turn is two model calls and a tool call."""

import asyncio
import time

from bench.load import one_session
from bench.meters import CpuMeter
from bench.results import Target

PEERS = ("langgraph", "baseline")
AGENTS = 'graph = { engine = "langgraph", target = "graph:agent" }\n'
TARGETS = [Target("turns/s", "at least", 1.0, "langgraph")]
_TURNS = 5


async def measure(system, quick):
    clients, cpu, began = 2 if quick else 32, CpuMeter(system.processes), time.monotonic()
    await asyncio.gather(*(one_session(system, _TURNS, agent="graph") for _ in range(clients)))
    turns = clients * _TURNS
    return {"turns/s": turns / (time.monotonic() - began), "cpu": cpu.per_turn(turns)}
