"""100 streams of 30 pieces a second through the `openai` engine: the delay from model server to client."""

import asyncio
import json
import sys
import time
from contextlib import closing

from bench.load import Conversation, expect
from bench.meters import CpuMeter, percentile
from bench.results import Target
from bench.systems import turnlane
from bench.systems.peer import APPS, Peer

TARGETS = [Target("p50 added delay, ms", "at most", 20), Target("p99 added delay, ms", "at most", 50)]
# A 99th percentile varies widely from run to run.
REPEATS = 5


async def follow(system, pieces, start_after):
    """The delay of each piece of one turn."""
    await asyncio.sleep(start_after)
    delays, text, stored = [], "", None
    with closing(system.connect()) as connection:
        turn_id, _ = await system.submit(connection, Conversation(system, agent="model"))
        expect(await connection.start("GET", f"/v1/turns/{turn_id}/events"), 200)
        async for _, kind, data in connection.events():
            if kind == "delta":
                now, delta = time.monotonic(), json.loads(data)["text"]
                text += delta
                for piece in delta.split(";")[:-1]:
                    number, sent = piece.split("@")
                    expect(int(number), len(delays))
                    delays.append(now - float(sent))
            elif kind == "done":
                stored = json.loads(data)["output_text"]
    expect((len(delays), text), (pieces, stored))
    return delays


async def measure(quick):
    streams, pieces = (4, 15) if quick else (100, 240)
    with Peer() as model:
        server = model.run("model server", sys.executable, APPS / "model_server.py", model.port, pieces)
        server.wait_until(lambda: "Listening" in server.log())
        agent = (
            f'model = {{ engine = "openai", model = "m", base_url = "http://127.0.0.1:{model.port}/v1" }}\n'
        )
        with turnlane.start(agent) as system:
            cpu = CpuMeter(system.processes | model.processes)
            followed = await asyncio.gather(*(follow(system, pieces, n / streams) for n in range(streams)))
            delays = [delay * 1000 for stream in followed for delay in stream]
            return {
                "p99 added delay, ms": percentile(delays, 0.99),
                "p50 added delay, ms": percentile(delays, 0.5),
                "longest, ms": max(delays),
                "cpu": cpu.per_turn(streams),
            }
