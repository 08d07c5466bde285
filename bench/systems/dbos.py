"""DBOS, with Flask in the same process."""

from contextlib import contextmanager

from bench.install_peers import peer_python
from bench.systems.peer import Peer
from tests.support.servers import PostgresServer


@contextmanager
def start():
    with Peer() as peer:
        peer.env["DATABASE_URL"] = peer.serve("PostgreSQL", PostgresServer())
        peer.serve_model()
        peer.run_flask("app", peer_python("dbos"), "dbos_app:app")
        yield peer
