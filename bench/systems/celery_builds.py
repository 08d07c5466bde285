"""Two plain builds on Flask and Celery, run in the project's own environment."""

import sys
from contextlib import contextmanager

from bench.systems.peer import Peer, answers
from tests.support.servers import PostgresServer, RedisServer


def start_floor():
    return _start("floor", queues=1, database=False)


def start_textbook():
    return _start("textbook", queues=4, database=True)


@contextmanager
def _start(module, queues, database):
    with Peer() as peer:
        peer.env["REDIS_SOCKET"] = (
            peer.serve("Redis", RedisServer(databases=16)).split("://")[1].split("?")[0]
        )
        if database:
            peer.env["DATABASE_URL"] = peer.serve("PostgreSQL", PostgresServer())
        options = ["--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"]
        celery = [sys.executable, "-m", "celery", "--app", f"{module}:queue", "worker", *options]
        for number in range(queues):
            peer.run("workers", *celery, f"--queues=turns-{number}", f"--hostname=worker-{number}")
        web = peer.run_flask("web", sys.executable, f"{module}:create_app()")
        # Enough sessions to reach every queue, so that no worker is still starting.
        for number in range(16):
            path = f"/sessions/first-{number}/turns"
            web.wait_until(lambda path=path: answers(peer.port, path, "POST", json={"input": "Hello"}))
        yield peer
