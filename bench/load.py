"""The load generator: conversations in which every reply is checked."""

import asyncio
import json
import secrets
import statistics
import time
from contextlib import closing

from bench.apps.engine import reply_to

MESSAGE_LENGTH = 200
SESSION_TURNS = 30
_FILLER = " Could you tell me when my order will arrive, and whether I can still change the address?" * 3


class WrongReply(Exception):
    pass


def expect(got, wanted):
    if got != wanted:
        raise WrongReply(f"expected {wanted!r:.200}, got {got!r:.200}")


async def call(connection, method, path, body=None, status=200):
    """The JSON of a response that must have `status`."""
    got, data = await connection.request(method, path, body)
    if got != status:
        raise WrongReply(f"{method} {path} gave {got}: {data[:300]!r}")
    return json.loads(data)


class Conversation:
    """A new session. `options` go to the system's `turn`."""

    def __init__(self, system, **options):
        self.system = system
        self.options = options
        self.id = secrets.token_hex(16)
        self.turns = 0

    def new_text(self):
        return (secrets.token_hex(12) + _FILLER)[:MESSAGE_LENGTH]

    def next_message(self):
        """Its text, and the only right reply."""
        text = self.new_text()
        self.turns += 1
        return text, reply_to(2 * (self.turns - 1), text)

    async def say(self, connection):
        """One turn. Returns the seconds of its round trip."""
        text, reply = self.next_message()
        began = time.perf_counter()
        got = await self.system.turn(connection, self.id, text, **self.options)
        seconds = time.perf_counter() - began
        expect(got, reply)
        return seconds


async def one_session(system, turns, **options):
    """The round trips of `turns` turns of a new session."""
    conversation = Conversation(system, **options)
    with closing(system.connect()) as connection:
        return [await conversation.say(connection) for _ in range(turns)]


async def keep_talking(system, clients, is_over, **options):
    """Each client sends its next message on getting a reply, until `is_over()`. Returns the turns done."""

    async def client():
        done = 0
        with closing(system.connect()) as connection:
            while not is_over():
                # Otherwise the faster system would be made to carry longer histories.
                if done % SESSION_TURNS == 0:
                    conversation = Conversation(system, **options)
                await conversation.say(connection)
                done += 1
        return done

    return sum(await asyncio.gather(*(client() for _ in range(clients))))


async def talk_for(system, clients, seconds, **options):
    """The turns done, and the seconds until the last of them ended."""
    began = time.monotonic()
    turns = await keep_talking(system, clients, lambda: time.monotonic() - began > seconds, **options)
    return turns, time.monotonic() - began


async def until(condition, interval=0.1):
    """Wait for a blocking `condition` without holding up the clients."""
    while not await asyncio.to_thread(condition):
        await asyncio.sleep(interval)


def median_ms(http, route, params=None):
    """Of seven requests for a list, which must not be empty."""

    def once():
        began = time.perf_counter()
        response = http.get(f"/v1/{route}", params=params)
        took = (time.perf_counter() - began) * 1000
        expect((route, params, bool(response.raise_for_status().json()["data"])), (route, params, True))
        return took

    return statistics.median(once() for _ in range(7))
