"""Steady load on sessions that expire. Memory and tables must stop growing once erasure keeps pace.

The rate is fixed, since the tables hold the last minute's turns, and so would follow the machine's speed.
"""

import asyncio
import secrets
import statistics
import time
from contextlib import closing

from bench.load import SESSION_TURNS, Conversation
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
_CLIENTS, _TURNS_A_SECOND = 30, 60


class _Novel(Conversation):
    """No word comes twice, which is the worst case for the search index."""

    def new_text(self):
        return " ".join(secrets.token_hex(4) for _ in range(22))


async def _talk(system, turns):
    """Each client has one session of so many turns."""
    began = time.monotonic()

    async def client(number):
        conversation = _Novel(system, agent="brief")
        with closing(system.connect()) as connection:
            for turn in range(turns):
                await asyncio.sleep(began + (turn * _CLIENTS + number) / _TURNS_A_SECOND - time.monotonic())
                await conversation.say(connection)

    await asyncio.gather(*map(client, range(_CLIENTS)))
    return turns * _CLIENTS


async def measure(quick):
    """Autovacuum frees the space about once a minute, so each quarter lasts several minutes."""
    steps, length = (4, 1) if quick else (48, SESSION_TURNS)
    with turnlane.start(_AGENTS) as system:
        turns, samples, tables = 0, [], []
        for _ in range(steps):
            turns += await _talk(system, length)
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
