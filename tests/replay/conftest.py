import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.replay.installation import AGENTS, CONFIG, unique
from tests.support.model_server import ModelServer
from tests.support.stack import Stack


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, json.loads(body)))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Receiver) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def site(postgres, redis_server, model, receiver):
    config = CONFIG.format(url=model.url, hook=receiver.url)
    env = {"TURNLANE_CALLBACK_ALLOW": "127.0.0.1", "TURNLANE_SIGNING_KEYS": "k" * 32}
    with Stack(config, {"shop_agents.py": AGENTS}, env=env, postgres=postgres, redis=redis_server) as stack:
        yield stack
        print(stack.logs()[-20_000:])


@pytest.fixture
def scope():
    return unique("scope")


@pytest.fixture
def http(site, scope):
    with site.client(Turnlane_Scope=scope) as client:
        yield client
