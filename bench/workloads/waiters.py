"""2,000 clients waiting on one web process, half by long poll and half by stream, until a worker starts."""

import asyncio
import json
import time
from contextlib import closing

import redis

from bench.load import call, expect
from bench.meters import peaks, percentile, resident_mb
from bench.results import Target
from bench.systems import turnlane

TARGETS = [
    Target("web's MB", "under", 300),
    Target("PostgreSQL connections", "at most", 10),
    Target("Redis connections", "at most", 5),
    Target("/healthz slowest, ms", "under", 1000),
]


async def poll(system, turn_id, reply):
    await system.collect([(turn_id, reply)])


async def stream(system, turn_id, reply):
    with closing(system.connect()) as connection:
        expect(await connection.start("GET", f"/v1/turns/{turn_id}/events"), 200)
        events = {kind: data async for _, kind, data in connection.events()}
    expect(json.loads(events["done"])["output_text"], reply)


async def check_health(system, seconds):
    """Milliseconds for each check, on a new connection as a load balancer's is."""
    times, end = [], time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        with closing(system.connect()) as connection:
            await call(connection, "GET", "/healthz")
        times.append((time.monotonic() - began) * 1000)
        await asyncio.sleep(0.05)
    return times


async def measure(quick):
    clients, seconds = (20, 0.5) if quick else (2000, 6)
    # With no worker, every connection to PostgreSQL and Redis is web's or our own.
    with turnlane.start(workers=0) as system, redis.Redis.from_url(system.stack.redis_url) as bus:
        connections = {
            "PostgreSQL connections": system.postgres_connections,
            "Redis connections": lambda: len(bus.client_list()) - 1,
        }
        waiting = []
        async with peaks({"web's MB": lambda: resident_mb([system.stack.web.pid])}) as memory:
            async with peaks(connections) as held:
                for number, submitted in enumerate(await system.submit_many(clients)):
                    waiting.append(asyncio.create_task((poll if number % 2 else stream)(system, *submitted)))
                    await asyncio.sleep(0.002)
                health = await check_health(system, seconds)
            expect([task.exception() for task in waiting if task.done()], [])
            began = time.monotonic()
            await asyncio.to_thread(system.stack.start_worker)
            await asyncio.gather(*waiting)
        return {
            **memory,
            **held,
            "/healthz p50, ms": percentile(health, 0.5),
            "/healthz slowest, ms": max(health),
            "starting a worker to the last reply, s": time.monotonic() - began,
        }
