"""32 sessions on an instant AG-UI agent in another process, whose CPU is not counted, and on a local agent."""

from statistics import median

from bench.load import talk_for
from bench.meters import CpuMeter
from bench.results import Target
from bench.systems import turnlane
from bench.systems.peer import Peer

TARGETS = [Target("added CPU, ms", "under", 5)]


async def measure(quick):
    rounds, seconds = (2, 0.3) if quick else (9, 1.5)
    used = {"instant": [], "remote": []}
    with (
        Peer() as remote,
        turnlane.start(f'remote = {{ engine = "ag-ui", url = "{remote.serve_model()}" }}') as system,
    ):
        for agent in list(used) * rounds:
            meter = CpuMeter(system.processes)
            turns, _ = await talk_for(system, 32, seconds, agent=agent)
            cpu = meter.per_turn(turns)
            used[agent].append(sum(cpu[name] for name in system.processes))
    local, far = (median(each[1:]) for each in used.values())
    return {"local CPU, ms": local, "remote CPU, ms": far, "added CPU, ms": far - local}
