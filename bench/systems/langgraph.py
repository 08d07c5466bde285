"""LangGraph as a library, with no queue."""

from contextlib import contextmanager

from bench.install_peers import peer_python
from bench.systems.peer import APPS, Peer
from tests.support.servers import PostgresServer


@contextmanager
def start():
    with Peer() as peer:
        peer.env["DATABASE_URL"] = peer.serve("PostgreSQL", PostgresServer())
        peer.serve_model()
        app = peer.run("app", peer_python("langgraph"), APPS / "langgraph_app.py", peer.port)
        app.wait_until(lambda: "Listening" in app.log())
        yield peer
