"""Telegram webhooks at 50 a second, of which one in five brings a photo whose download hangs until the end."""

import asyncio
import json
import threading
import time
from contextlib import closing

from bench.load import expect, until
from bench.meters import percentile
from bench.results import Target
from bench.systems import turnlane
from tests.support.light_http import Connection
from tests.support.messaging import QUICK, photo
from tests.support.platforms.telegram import Telegram

TARGETS = [Target("p99, ms", "under", 50)]
_CLIENTS, _PER_SECOND, _WARM_UP = 10, 50, 2


async def measure(quick):
    rounds, held, took = _WARM_UP + (5 if quick else 150), threading.Event(), []
    with Telegram() as telegram:
        table = telegram.table("shop", "rules-en", timeout_seconds=60, **QUICK)
        with turnlane.start(table, env=telegram.env) as system:

            async def client(place):
                files = [photo() if number % 5 == place % 5 else None for number in range(rounds)]
                people = range(place * rounds + 1, (place + 1) * rounds + 1)
                hooks = [
                    telegram.message(each, "Hi", file=file, held=held)
                    for each, file in zip(people, files, strict=True)
                ]
                await asyncio.sleep(0)
                start = time.monotonic() + place / _PER_SECOND
                with closing(Connection(system.stack.port, hooks[0].headers)) as connection:
                    for number, hook in enumerate(hooks):
                        await asyncio.sleep(start + number * _CLIENTS / _PER_SECOND - time.monotonic())
                        began = time.monotonic()
                        status, _ = await connection.request("POST", "/channels/shop", json.loads(hook.body))
                        expect(status, 200)
                        if number >= _WARM_UP:
                            took.append(1000 * (time.monotonic() - began))

            await asyncio.gather(*map(client, range(_CLIENTS)))
            waiting = system.count("pending_parts")
            held.set()
            await until(lambda: sum(map(len, telegram.sent.values())) == rounds * _CLIENTS)
            expect(system.count("files"), len(telegram.files))
    return {"p50, ms": percentile(took, 0.5), "p99, ms": percentile(took, 0.99), "downloads waiting": waiting}
