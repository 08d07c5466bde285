"""CPU and memory of processes, each with its descendants."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress

import psutil

from turnlane.cli.embedded.child import family


def cpu_seconds(pids):
    total = 0
    for process in (member for pid in pids for member in family(pid)):
        with suppress(psutil.NoSuchProcess):
            # The last two count children that have exited, such as PostgreSQL's closed connections.
            total += sum(process.cpu_times()[:4])
    return total


def resident_mb(pids):
    """Pages that the processes share count once for each, so this errs high."""
    total = 0
    for process in (member for pid in pids for member in family(pid)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


class CpuMeter:
    """Counts from its creation. `processes` maps a name to process ids."""

    def __init__(self, processes):
        self._processes = processes
        self._before = self._read()
        self._own = time.process_time()

    def per_turn(self, turns):
        own = time.process_time() - self._own
        used = {name: now - self._before[name] for name, now in self._read().items()}
        return {name: seconds * 1000 / turns for name, seconds in (used | {"load generator": own}).items()}

    def _read(self):
        return {name: cpu_seconds(pids) for name, pids in self._processes.items()}


@asynccontextmanager
async def peaks(gauges, interval=1.0):
    """Gives a dict that ends up with the highest reading of each gauge."""
    highest = dict.fromkeys(gauges, 0)
    done = asyncio.Event()

    async def watch():
        while not done.is_set():
            for name, gauge in gauges.items():
                highest[name] = max(highest[name], await asyncio.to_thread(gauge))
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), interval)

    watcher = asyncio.create_task(watch())
    try:
        yield highest
    finally:
        done.set()
        await watcher


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]
