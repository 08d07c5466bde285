"""The processes of a system other than Turnlane."""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx2

from bench.load import call
from tests.support.light_http import Connection
from tests.support.servers import free_port
from turnlane.cli.embedded.child import Child

APPS = Path(__file__).parents[1] / "apps"


class Peer(ExitStack):
    """Leaving it ends everything that it started. `port` takes the turns."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="turnlane-peer-")))
        self.port = free_port()
        self.processes = {}
        # Not our whole environment, which might point a peer at a real database or a tracing service.
        self.env = {"PATH": os.environ["PATH"], "HOME": self.folder, "PYTHONPATH": APPS, "DO_NOT_TRACK": 1}

    def serve(self, name, server):
        """Start a PostgreSQL or Redis server like Turnlane's. Returns the URL of an empty database."""
        self.processes[name] = [self.enter_context(server).pid]
        return server.new_database()

    def run(self, name, *command):
        pids = self.processes.setdefault(name, [])
        env = {key: str(value) for key, value in self.env.items()}
        log = self.folder / f"{name}-{len(pids)}.log"
        child = Child(name, list(map(str, command)), log, env=env, cwd=self.folder)
        self.callback(child.kill)
        pids.append(child.pid)
        return child

    def serve_model(self):
        """Start the instant stand-in, whose CPU counts for no system. Returns its base URL."""
        port = free_port()
        server = self.run("model", sys.executable, APPS / "instant_model.py", port)
        del self.processes["model"]
        server.wait_until(lambda: "Listening" in server.log())
        self.env["MODEL_URL"] = f"http://127.0.0.1:{port}/v1"
        return self.env["MODEL_URL"]

    def run_flask(self, name, python, app):
        """One process, with a thread for each client."""
        options = ["--threads", 40, "--keep-alive", 75, "--no-control-socket"]
        web = self.run(name, python, "-m", "gunicorn", "--bind", f"127.0.0.1:{self.port}", *options, app)
        web.wait_until(lambda: answers(self.port, "/health"))
        return web

    def connect(self):
        return Connection(self.port)

    async def turn(self, connection, session, text, **fields):
        body = {"input": text, **fields}
        return (await call(connection, "POST", f"/sessions/{session}/turns", body))["reply"]


def answers(port, path, method="GET", **options):
    try:
        url = f"http://127.0.0.1:{port}{path}"
        return httpx2.request(method, url, trust_env=False, verify=False, **options).is_success
    except httpx2.TransportError:
        return False
