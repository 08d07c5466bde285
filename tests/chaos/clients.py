"""Clients that behave as the docs tell them to, and write down what they were told."""

import asyncio
import json
import time
from dataclasses import dataclass, field

from tests.support.light_http import LOST, Connection

# A conversation that makes no progress for this long has stalled.
PATIENCE_SECONDS = 180


@dataclass
class Record:
    """One conversation, as its client knows it."""

    headers: dict
    owner: str
    session: str
    callback_url: str | None
    sent: list = field(default_factory=list)
    accepted: list = field(default_factory=list)
    ended: list = field(default_factory=list)
    streamed: dict = field(default_factory=dict)
    tool_events: dict = field(default_factory=dict)
    longest_wait: float = 0


class Client:
    def __init__(self, ports, chance):
        self._ports = ports
        self._chance = chance
        self._connection = Connection(chance.choice(ports))

    async def converse(self, record, length):
        while len(record.sent) < length:
            began = time.monotonic()
            await asyncio.wait_for(self._exchange(record), PATIENCE_SECONDS)
            record.longest_wait = max(record.longest_wait, time.monotonic() - began)

    async def _exchange(self, record):
        """Send a message, or a burst of them, and wait for every reply."""
        style = self._chance.choices(["wait", "burst", "stream", "cancel"], [45, 20, 25, 10])[0]
        count = self._chance.randint(2, 6) if style == "burst" else 1
        turns = [await self._submit(record, wait=5 if style == "wait" else 0) for _ in range(count)]
        if style == "cancel":
            await asyncio.sleep(self._chance.uniform(0, 0.05))
            await self.call(record, "POST", f"/v1/turns/{turns[0]['id']}/cancel")
        for turn in turns:
            record.ended.append(await (self._stream if style == "stream" else self._wait)(record, turn))

    async def call(self, record, method, path, body=None, headers=None):
        while True:
            try:
                status, answer = await self._connection.request(
                    method, path, body, record.headers | (headers or {})
                )
                if status < 300:
                    return json.loads(answer)
                assert status == 503, f"{method} {path} gave {status}: {answer}"
            except LOST:
                pass
            await self._reconnect()

    def close(self):
        self._connection.close()

    async def _submit(self, record, wait):
        text = f"{record.owner}/{record.session}/{len(record.sent)}"
        record.sent.append(text)
        body = {"input": text, "callback_url": record.callback_url}
        path = f"/v1/sessions/{record.session}/turns?wait={wait}"
        record.accepted.append(await self.call(record, "POST", path, body, {"Idempotency-Key": text}))
        return record.accepted[-1]

    async def _wait(self, record, turn):
        while not turn["finished_at"]:
            turn = await self.call(record, "GET", f"/v1/turns/{turn['id']}?wait=5")
        return turn

    async def _stream(self, record, turn):
        text, resume = "", {}
        tool_events = record.tool_events[turn["id"]] = []
        while True:
            try:
                status = await self._connection.start(
                    "GET", f"/v1/turns/{turn['id']}/events", None, record.headers | resume
                )
                assert status in (200, 503), f"A stream gave {status}."
                async for event_id, kind, data in self._connection.events():
                    resume = {"Last-Event-ID": event_id}
                    if kind == "done":
                        record.streamed[turn["id"]] = text
                        self.close()
                        return json.loads(data)
                    if kind.startswith("tool_"):
                        tool_events.append((kind, json.loads(data)["id"]))
                    text = "" if kind == "reset" else text + json.loads(data).get("text", "")
                    if self._chance.random() < 0.1:
                        break
            except LOST:
                pass
            await self._reconnect()

    async def _reconnect(self):
        self.close()
        self._connection = Connection(self._chance.choice(self._ports))
        await asyncio.sleep(0.1)
