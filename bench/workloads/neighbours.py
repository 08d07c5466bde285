"""One tenant's round trips while another's agents, clients and receivers all misbehave at once."""

import asyncio
import socket
import statistics
import time
from contextlib import ExitStack, closing, suppress

import psycopg

from bench.load import call, one_session
from bench.results import Target
from bench.systems import turnlane
from tests.support.light_http import LOST
from tests.support.receiver import ALLOW_LOOPBACK

TARGETS = [Target("p99 round trip, s", "under", 1)]
TURNS_A_SECOND = 15
_NOISY = ("blocks", "holds_a_thread", "says_too_much", "hoards")
AGENTS = "".join(f'{name} = {{ engine = "python", target = "misbehaving:{name}" }}\n' for name in _NOISY) + (
    'behaves = { engine = "python", target = "misbehaving:behaves", event_loop = "own" }\n'
)
_PLACES = 200


async def measure(quick):
    seconds, history = (2, 500) if quick else (20, 20_000)
    env = ALLOW_LOOPBACK | {"TURNLANE_SIGNING_KEYS": "bench", "TURNLANE_MAX_WAITING_CLIENTS": _PLACES}
    with turnlane.start(AGENTS, env=env) as system, ExitStack() as held:
        noisy = turnlane.Turnlane(system.stack, system.stack.new_key("noisy"))
        await _prepare(noisy, history)
        calm = await _round_trips(system, seconds / 4)
        await _hold_things(noisy, held)
        noise = [asyncio.create_task(_repeat(noisy, *request)) for request in _REQUESTS]
        loud = await _round_trips(system, seconds)
        for task in noise:
            task.cancel()
    return {
        "p99 round trip, s": statistics.quantiles(loud, n=100, method="inclusive")[98],
        "median, s": statistics.median(loud),
        "median with a calm neighbour, s": statistics.median(calm),
    }


_REQUESTS = [
    *[("POST", "/v1/sessions/long/fork", {})] * 2,
    *[("POST", "/v1/sessions/locked/turns", {"input": "hi"})] * 10,
    ("GET", "/v1/sessions/large/messages", None),
    ("POST", "/v1/sessions/wordy/turns", {"input": "hi", "agent": "says_too_much"}),
    ("POST", "/v1/sessions/hoard/turns", {"input": "hi" * 100, "agent": "hoards"}),
]


async def _repeat(noisy, method, path, body):
    with closing(noisy.connect()) as connection:
        while True:
            with suppress(*LOST):
                await connection.request(method, path, body)
            await asyncio.sleep(1)


async def _round_trips(system, seconds):
    """Sent at a steady rate whatever the answers do, half to a sync agent and half to an async one."""
    turns, began = [], time.monotonic()
    for number in range(int(seconds * TURNS_A_SECOND)):
        await asyncio.sleep(began + number / TURNS_A_SECOND - time.monotonic())
        turns.append(asyncio.create_task(one_session(system, 1, agent=("instant", "behaves")[number % 2])))
    return [took for (took,) in await asyncio.gather(*turns)]


async def _prepare(noisy, history):
    with closing(noisy.connect()) as connection:
        for session, count, size, times in (
            ("long", history, 200, 1),
            ("large", 1, 4_000_000, 10),
            ("locked", 1, 9, 1),
        ):
            body = {"messages": [{"role": "user", "content": "x" * size}] * count}
            for _ in range(times):
                await call(connection, "POST", f"/v1/sessions/{session}/messages?wait=120", body)


async def _hold_things(noisy, held):
    with closing(noisy.connect()) as connection:

        async def submit(session, **fields):
            await call(connection, "POST", f"/v1/sessions/{session}/turns", {"input": "hi", **fields}, 202)

        for number in range(20):
            await submit(f"thread{number}", agent="holds_a_thread")
        for number in range(150):
            silent = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            await submit(f"called{number}", callback_url=f"http://127.0.0.1:{silent.getsockname()[1]}/")
        await submit("blocker", agent="blocks")
    # None of these is ever read.
    for session in ["large"] * 3 + ["idle"] * _PLACES:
        stream = held.enter_context(socket.create_connection(("127.0.0.1", noisy.stack.port)))
        head = f"GET /v1/sessions/{session}/events HTTP/1.1\r\nHost: t\r\nAuthorization: Bearer {noisy.key}"
        stream.sendall(f"{head}\r\n\r\n".encode())
    db = held.enter_context(psycopg.connect(noisy.stack.database_url))
    db.execute("SELECT FROM turnlane.sessions WHERE id = 'locked' FOR UPDATE")
