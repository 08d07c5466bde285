"""Tools of a real MCP server, over stdio and HTTP."""

import json
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest

from tests.engines.attempts import Recorder, model, python
from tests.support.model_server import ModelServer, calls, fail
from tests.support.servers import free_port
from turnlane.cli.embedded.child import Child
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME

pytestmark = pytest.mark.slow


def results(done):
    return [message["content"] for message in done.output if message["role"] == "tool"]


class Shop:
    def __init__(self, folder):
        self.ledger, self.port, self.process = folder / "ledger", free_port(), None
        self.ledger.touch()
        self.command = [sys.executable, str(Path(__file__).with_name("mcp_shop.py")), str(self.ledger)]
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        log = self.ledger.with_name("log")
        self.process = Child("mcp", [*self.command, str(self.port)], log, env=dict(os.environ))
        self.process.wait_until(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def paid(self):
        return self.ledger.read_text().split()


@pytest.fixture
def shop(tmp_path):
    yield (made := Shop(tmp_path))
    if made.process:
        made.process.kill()


def test_over_http_a_call_is_saved_and_a_server_that_is_down_is_retried(server, shop):
    agent = model(server, mcp=[{"url": shop.url, "only": ["refund"]}])
    down = agent.error()
    assert (down.code, down.retryable, server.requests) == ("mcp_unavailable", True, [])

    shop.start()
    hooks = Recorder()
    server.script(calls(("refund", {"order": 7}), ("refund", {"order": -1}), ("variable", {})), fail(503))
    agent.error(hooks=hooks)
    assert [tool["function"]["name"] for tool in server.requests[0].body["tools"]] == ["refund"]

    shop.process.kill()
    shop.start()
    paid, refused, hidden = results(agent.run(attempt=2, **hooks.left()))
    assert (paid, refused[:5], "there is no tool" in hidden) == ("refunded 7", "Error", True)

    server.script(calls(("refund", {"order": 7})))
    recorded = [{"name": "refund", "arguments": '{"order": 7}', "result": "recorded"}]
    assert (results(agent.run(recorded_tools=recorded)), sorted(shop.paid())) == (["recorded"], ["-1", "7"])
    assert model(server, mcp=[{"url": shop.url, "only": ["refnud"]}]).error().code == "mcp_tool_missing"


def test_over_stdio_a_server_that_dies_in_a_call_is_started_again(shop, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "passed")
    monkeypatch.setenv("OTHER_KEY", "secret")

    def reply(turn):
        turn.call_tool("refund", order=13)
        return " ".join(turn.call_tool("variable", name=name) for name in ("SHOP_KEY", "OTHER_KEY"))

    server = {"command": shop.command, "pass_env": ["SHOP_KEY"]}
    done = python(reply, mcp=[server]).run()
    assert (results(done), shop.paid()) == ([UNKNOWN_OUTCOME, "passed", "unset"], ["13"])


def test_the_token_is_sent_and_never_shown(server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "very-secret")
    with ModelServer(default=fail(401)) as refusing:
        error = model(server, mcp=[{"url": refusing.url, "token_env": "SHOP_TOKEN"}]).error()
    assert refusing.requests[0].headers["Authorization"] == "Bearer very-secret"
    assert (error.code, "very-secret" in error.message) == ("mcp_unavailable", False)


def test_each_customer_calls_with_their_own_token(server):
    with ModelServer(default=fail(401)) as refusing:
        agent = model(server, mcp=[{"url": refusing.url, "token_secret": "shop"}])
        for token in ("token-of-ana", "token-of-ben"):
            assert token not in agent.error(secrets={"shop": token}).message
            assert refusing.requests[-1].headers["Authorization"] == f"Bearer {token}"
        sent = len(refusing.requests)
        codes = [agent.error(secrets=secrets).code for secrets in ({}, {"shop": None})]
    assert (codes, len(refusing.requests)) == (["secret_missing", "secret_expired"], sent)


def test_a_server_that_answers_badly_is_not_taken_for_down(server, shop):
    server.script(calls(("refund", {"order": 500}), ("refund", {"order": 501})))
    failed, misfit = results(model(server, mcp=[{"command": shop.command}]).run())
    assert (failed, sorted(shop.paid())) == ("Error: The receipt was lost.", ["500", "501"])
    assert misfit.startswith("Error: the tool ran, but its result is unusable.")


@pytest.fixture
def gateway(shop):
    """The URL of a gateway to the shop, which answers a refund of order 502 with that status."""

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if json.loads(body).get("params", {}).get("arguments") == {"order": 502}:
                answer = httpx2.Response(502, json={"error": "Bad gateway"})
            else:
                answer = httpx2.post(shop.url, content=body, headers=dict(self.headers), trust_env=False)
            self.send_response(answer.status_code)
            for name in {"content-type", "mcp-session-id"} & answer.headers.keys():
                self.send_header(name, answer.headers[name])
            self.end_headers()
            self.wfile.write(answer.content)

    shop.start()
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}/mcp"
        listening.shutdown()


def test_a_gateways_error_is_told_from_the_servers_whatever_their_words(server, gateway):
    agent = model(server, mcp=[{"url": gateway}])
    server.script(calls(("refund", {"order": 503})))
    assert results(agent.run()) == ["Error: Server returned an error response"]

    server.script(calls(("refund", {"order": 502})))
    assert results(agent.run()) == [UNKNOWN_OUTCOME]
