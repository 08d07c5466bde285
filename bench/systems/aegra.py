"""Aegra, with its Redis broker. Turns are streamed, because its route for waiting is far slower."""

import json
import uuid
from contextlib import contextmanager

from bench.install_peers import peer_python
from bench.load import expect
from bench.systems.peer import APPS, Peer, answers
from tests.support.servers import PostgresServer, RedisServer

RUN = {
    "assistant_id": "chat",
    "stream_mode": "updates",
    "durability": "exit",
    "multitask_strategy": "enqueue",
}


class Aegra(Peer):
    async def turn(self, connection, session, text):
        body = RUN | {"input": {"messages": [{"role": "user", "content": text}]}}
        expect(await connection.start("POST", f"/threads/{uuid.UUID(session)}/runs/stream", body), 200)
        # To its end: the reply is sent before it is stored.
        events = {kind: data async for _, kind, data in connection.events()}
        if "updates" not in events:
            return events
        return json.loads(events["updates"])["engine"]["messages"][-1]["content"]


@contextmanager
def start():
    with Aegra() as peer:
        (peer.folder / "aegra.json").write_text(
            json.dumps({"graphs": {"chat": f"{APPS}/aegra_graph.py:graph"}})
        )
        peer.env |= {
            "DATABASE_URL": peer.serve("PostgreSQL", PostgresServer()),
            "REDIS_URL": peer.serve("Redis", RedisServer(databases=16)),
            "REDIS_BROKER_ENABLED": "true",
            "N_JOBS_PER_WORKER": 100,
            "HOST": "127.0.0.1",
            "PORT": peer.port,
            "LOG_LEVEL": "WARNING",
            "OTEL_SDK_DISABLED": "true",
            "LANGSMITH_TRACING": "false",
        }
        options = ["--host", "127.0.0.1", "--port", peer.port, "--no-access-log", "--timeout-keep-alive", 75]
        server = peer.run("server", peer_python("aegra"), "-m", "uvicorn", *options, "aegra_api.main:app")
        server.wait_until(lambda: answers(peer.port, "/live"))
        yield peer
