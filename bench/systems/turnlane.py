"""Turnlane with its defaults, on servers of its own, called with a stored tenant key."""

import asyncio
from contextlib import closing, contextmanager

from bench.load import Conversation, WrongReply, call, expect
from bench.systems.peer import APPS, Peer
from tests.support.light_http import Connection
from tests.support.stack import TURNLANE, Stack

TENANT = "bench"


@contextmanager
def start(more_agents="", *, workers=1, concurrency=256, env=None, program=TURNLANE):
    files = {
        name: (APPS / name).read_text() for name in ("agents.py", "engine.py", "graph.py", "misbehaving.py")
    }
    config = (APPS / "turnlane.toml").read_text() + more_agents
    with Stack(config, files, env=env, workers=workers, concurrency=concurrency, program=program) as stack:
        yield Turnlane(stack, stack.new_key(TENANT))


@contextmanager
def start_with_model(more_agents="", **options):
    with Peer() as model:
        url = model.serve_model()
        tools = f'engine = "openai", model = "gpt-4o", base_url = "{url}", tools = ["engine:look_up"]'
        with start(f"tools = {{ {tools} }}\n{more_agents}", env={"MODEL_URL": url}, **options) as system:
            yield system


class Turnlane:
    def __init__(self, stack, key):
        self.stack = stack
        self.key = key

    @property
    def processes(self):
        stack = self.stack
        workers = [worker.pid for worker in stack.workers if worker.alive]
        servers = {"PostgreSQL": [stack.postgres.pid], "Redis": [stack.redis.pid]}
        return {"web": [stack.web.pid], "workers": workers, **servers}

    def connect(self):
        return Connection(self.stack.port, {"Authorization": f"Bearer {self.key}"})

    async def turn(self, connection, session, text, **fields):
        path = f"/v1/sessions/{session}/turns?wait=300"
        turn = await call(connection, "POST", path, {"input": text, **fields})
        if turn["status"] != "completed":
            raise WrongReply(f"a turn ended as {turn['status']}: {turn['error']}")
        return turn["output_text"]

    async def submit(self, connection, conversation):
        """A turn that is not waited for. Returns its id and the only right reply."""
        text, reply = conversation.next_message()
        path, body = f"/v1/sessions/{conversation.id}/turns", {"input": text, **conversation.options}
        return (await call(connection, "POST", path, body, 202))["id"], reply

    async def submit_many(self, sessions, **fields):
        """One turn in each of `sessions` new sessions. Returns what `submit` does for each."""
        numbers, submitted = iter(range(sessions)), []

        async def client():
            with closing(self.connect()) as connection:
                for _ in numbers:
                    submitted.append(await self.submit(connection, Conversation(self, **fields)))

        await asyncio.gather(*(client() for _ in range(16)))
        return submitted

    async def collect(self, submitted):
        """Wait for submitted turns and check their replies. Returns the turns."""
        turns = []
        with closing(self.connect()) as connection:
            for turn_id, reply in submitted:
                turns.append(await call(connection, "GET", f"/v1/turns/{turn_id}?wait=300"))
                expect(turns[-1]["output_text"] or turns[-1]["error"], reply)
        return turns

    def check_stored_replies(self):
        """For turns that are too many to collect."""
        right = "2 * (seq - 1) || ' ' || left(input -> 0 ->> 'content', 24)"
        expect(self.count(f"turns WHERE finished_at IS NOT NULL AND output_text IS DISTINCT FROM {right}"), 0)

    def count(self, rows):
        return self.stack.sql(f"SELECT count(*) FROM {rows}")[0][0]

    def postgres_connections(self):
        return self.count(
            "pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )
