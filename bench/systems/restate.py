"""Restate's server, and a service on its Python SDK."""

from contextlib import contextmanager

from bench.install_peers import FOLDER, peer_python
from bench.load import call
from bench.systems.peer import Peer, answers
from tests.support.servers import free_port

CONFIG = """
disable-telemetry = true
log-filter = "warn"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-port = {node}

[admin]
bind-ip = "127.0.0.1"
bind-port = {admin}

[ingress]
bind-ip = "127.0.0.1"
bind-port = {ingress}
"""
# By default hypercorn closes a connection after 1,000 requests, and Restate would back off before a retry.
HYPERCORN = """
bind = "127.0.0.1:{port}"
worker_class = "uvloop"
keep_alive_max_requests = 1000000000
keep_alive_timeout = 3600
h2_max_concurrent_streams = 2000
"""


class Restate(Peer):
    async def turn(self, connection, session, text, agent="turn"):
        return await call(connection, "POST", f"/Chat/{session}/{agent}", text)


@contextmanager
def start():
    with Restate() as peer:
        peer.serve_model()
        admin, port = free_port(), free_port()
        (peer.folder / "restate.toml").write_text(
            CONFIG.format(node=free_port(), admin=admin, ingress=peer.port)
        )
        (peer.folder / "hypercorn.toml").write_text(HYPERCORN.format(port=port))
        # The program itself, without the Node.js process that npm puts in front of it.
        program = next((FOLDER / "restate" / "node_modules").glob("@restatedev/*/bin/restate-server"))
        server = peer.run("server", program, "--config-file", "restate.toml")
        peer.run(
            "service", peer_python("restate"), "-m", "hypercorn", "-c", "hypercorn.toml", "restate_app:app"
        )
        deployment = {"uri": f"http://127.0.0.1:{port}"}
        server.wait_until(lambda: answers(admin, "/deployments", "POST", json=deployment))
        server.wait_until(lambda: answers(peer.port, "/Chat/first/turn", "POST", json="Hello"))
        yield peer
