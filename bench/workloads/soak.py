"""Steady load on sessions that expire. Memory and tables must stop growing once erasure keeps pace."""

import asyncio
import statistics

from bench.load import talk_for
from bench.meters import resident_mb
from bench.results import Target
from bench.systems import turnlane

TARGETS = [
    Target(f"{name}, last quarter against the third", "at most", 1.05)
    for name in ("web", "workers", "tables")
]
_AGENTS = """
[agents.brief]
engine = "python"
target = "agents:instant_with_tool"
tools = ["engine:look_up"]
expire_after_seconds = 20
"""
_SIZES = "SELECT relname, pg_total_relation_size(relid) / 1e6 FROM pg_stat_user_tables"


async def measure(quick):
    """Autovacuum frees the space about once a minute, so each quarter lasts several minutes."""
    steps, seconds = (4, 0.2) if quick else (48, 15)
    with turnlane.start(_AGENTS) as system:
        turns, samples, tables = 0, [], []
        for _ in range(steps):
            turns += (await talk_for(system, 4 if quick else 32, seconds, agent="brief"))[0]
            tables.append({name: float(mb) for name, mb in await asyncio.to_thread(system.stack.sql, _SIZES)})
            memory = {name: resident_mb(system.processes[name]) for name in ("web", "workers")}
            samples.append(memory | {"tables": sum(tables[-1].values())})
    quarter, figures = steps // 4, {"turns": turns}
    for name in samples[0]:
        sizes = [sample[name] for sample in samples]
        third, last = statistics.fmean(sizes[-2 * quarter : -quarter]), statistics.fmean(sizes[-quarter:])
        figures |= {f"{name}, last quarter against the third": last / third, f"{name}, MB": last}
    grown = {name: mb - tables[steps // 2][name] for name, mb in tables[-1].items()}
    notes = [f"{name} grew by {mb:.1f} MB in the second half" for name, mb in grown.items() if mb >= 0.2]
    return figures | {"notes": notes}
