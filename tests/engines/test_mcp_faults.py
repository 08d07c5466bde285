"""MCP servers that fail, forget or freeze, and ones whose tools a model server would not accept."""

import json
import os
import re
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.engines import mcp_bank
from tests.engines.attempts import Recorder, model, python
from tests.support.model_server import calls
from tests.support.waiting import wait_until
from turnlane.core.ids import new_id
from turnlane.engines.tools import mcp_link
from turnlane.engines.tools.mcp_connection import Connection
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME
from turnlane.features.approvals.types import WAITING


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        bank, session = self.server, self.headers["Mcp-Session-Id"]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request["method"] == "initialize":
            bank.sessions.add(session := new_id("session"))
        if session not in bank.sessions:
            self.send(404 if session else 400)
        elif "id" not in request:
            self.send(202)
        elif request["method"] == "tools/call" and bank.gateway_status:
            self.send(bank.gateway_status, "A page of the gateway.", {"Content-Type": "text/html"})
        else:
            body = mcp_bank.answer(request, bank.note)
            self.send(200, body, {"Content-Type": "application/json", "Mcp-Session-Id": session})

    def send(self, status, body="", headers=None):
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class HttpBank(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.sessions, self.ran, self.gateway_status, self.forgets_after_calls = set(), [], None, False
        self.mcp = [{"url": f"http://127.0.0.1:{self.server_port}/mcp"}]

    def note(self, name):
        self.ran.append(name)
        if self.forgets_after_calls:
            self.sessions.clear()

    def stop(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def bank():
    made = HttpBank()
    threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
    yield made
    made.stop()


class StdioBank:
    def __init__(self, folder):
        self.folder = folder
        self.mcp = [{"command": [sys.executable, "-S", mcp_bank.__file__, str(folder)]}]

    def pids(self):
        return [int(line) for line in (self.folder / "pids").read_text().split()]

    @property
    def ran(self):
        return (self.folder / "ledger").read_text().split()


@pytest.fixture
def command(tmp_path):
    return StdioBank(tmp_path)


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def caller(bank, tool="pay", before=lambda: None, **arguments):
    """An agent that lists the tools, runs `before`, and replies with the result of one call."""

    def reply(turn):
        turn.call_tool("balance")
        before()
        return turn.call_tool(tool, **arguments)

    return python(reply, mcp=bank.mcp)


def said(done):
    return done.output[-1]["content"]


@pytest.mark.parametrize("code", [-32000, -32001, -32603, 7])
def test_an_error_of_any_code_is_the_calls_result(bank, code):
    agent = caller(bank, answer={"error": {"code": code, "message": "No paper."}})
    assert (said(agent.run()), bank.ran, len(bank.sessions)) == ("Error: No paper.", ["balance", "pay"], 1)


def test_a_result_of_the_wrong_shape_is_still_an_answer(bank):
    text = said(caller(bank, answer={"result": {"content": 7}}).run())
    assert text.startswith("Error: the tool ran, but its result is unusable.")


def test_a_forgotten_session_is_opened_again_and_each_call_runs_once(bank):
    bank.forgets_after_calls = True
    agent = caller(bank)
    assert [said(agent.run()), said(agent.run())] == ["done", "done"]
    assert bank.ran == ["balance", "pay"] * 2


@pytest.mark.parametrize("status", [401, 404, 429])
def test_a_call_that_a_gateway_refused_is_made_by_the_next_attempt(bank, status):
    statuses, hooks = [None, status], Recorder()
    agent = caller(bank, before=lambda: setattr(bank, "gateway_status", statuses.pop()))
    error = agent.error(hooks=hooks)
    assert (error.code, error.retryable, str(status) in error.message) == ("mcp_unavailable", True, True)
    assert (said(agent.run(attempt=2, **hooks.left())), bank.ran) == ("done", ["balance", "pay"])


@pytest.mark.parametrize("status", [200, 202, 502])
def test_any_other_page_of_a_gateway_leaves_the_outcome_unknown(bank, status):
    assert said(caller(bank, before=lambda: setattr(bank, "gateway_status", status)).run()) == UNKNOWN_OUTCOME


def test_a_call_to_a_server_that_has_just_gone_down_is_not_unknown(bank):
    hooks = Recorder()
    error = caller(bank, before=bank.stop).error(hooks=hooks)
    assert (error.code, error.retryable) == ("mcp_unavailable", True)
    assert [step.unknown_at for step in hooks.steps.values() if step.name == "pay"] == [None]


def test_a_command_that_exited_before_the_call_is_started_again(command, monkeypatch):
    opened = []
    monkeypatch.setattr(
        mcp_link, "Connection", lambda *given: opened.append(Connection(*given)) or opened[-1]
    )

    def kill():
        os.kill(command.pids()[0], signal.SIGKILL)
        # A call that is made before the end of the command's output has been read is rightly unknown.
        wait_until(lambda: opened[0].has_ended)

    assert (said(caller(command, before=kill).run()), command.ran) == ("done", ["balance", "pay"])


def test_a_crash_in_a_call_is_retried_only_if_the_tool_is_safe_to_repeat(command):
    assert (said(caller(command, crash=True).run()), command.ran) == (UNKNOWN_OUTCOME, ["balance", "pay"])
    error = caller(command, "balance", crash=True).error()
    assert (error.code, error.retryable) == ("mcp_unavailable", True)


class Impatient(Recorder):
    """Its attempt ends a moment after it has begun to wait for something."""

    def on_cancel(self, callback):
        super().on_cancel(callback)
        threading.Timer(0.2, self.cancel).start()


@pytest.mark.slow
@pytest.mark.parametrize("gives_up", [False, True])
def test_a_frozen_command_is_replaced_and_stopped_even_if_the_attempt_gives_up(command, gives_up):
    agent = python(lambda turn: turn.call_tool("pay"), mcp=command.mcp, timeout_seconds=2)
    agent.run()
    os.kill(frozen := command.pids()[0], signal.SIGSTOP)
    if gives_up:
        assert agent.error(hooks=Impatient()).code == "cancelled"
        wait_until(lambda: len(command.pids()) == 2)
    assert (said(agent.run()), command.ran) == ("done", ["pay", "pay"])
    wait_until(lambda: is_gone(frozen))


def test_a_model_is_shown_names_that_it_accepts_and_rules_keep_the_servers(server, engine, bank):
    agent = model(server, engine, mcp=bank.mcp, tool_rules={"bank.pay": {"approval": "staff"}})
    agent.run()
    offered = [tool["function"]["name"] for tool in server.requests[0].body["tools"]]
    assert len(set(offered)) == 5 and all(re.fullmatch(r"[\w-]{1,64}", name) for name in offered)

    server.script(calls(("bank_pay", {}), (offered[-1], {})))
    calling, held, made, _ = agent.run().output
    assert (held["content"], made["content"], bank.ran) == (
        WAITING["staff"],
        "done",
        [f"{mcp_bank.LONG}close"],
    )
    assert [call["function"]["name"] for call in calling["tool_calls"]] == ["bank.pay", *bank.ran]
    shown = server.requests[-1].messages[-3]["tool_calls"]
    assert [call["function"]["name"] for call in shown] == ["bank_pay", offered[-1]]


def test_two_tools_that_a_model_could_not_tell_apart_are_refused(server, bank):
    def bank_pay() -> str:
        return "done"

    assert model(server, mcp=bank.mcp, tools=[bank_pay]).error().code == "tool_name_conflict"


@pytest.mark.parametrize(
    ("texts", "data", "told"),
    [
        (["One account."], {"owed": 3}, 'One account.\n{"owed":3}'),
        ([], {"owed": 3}, '{"owed":3}'),
        (['{ "owed": 3 }'], {"owed": 3}, '{ "owed": 3 }'),
        (["3"], {"result": "3"}, "3"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        ([], {"result": []}, '{"result":[]}'),
    ],
)
def test_the_model_gets_a_structured_result_once(bank, texts, data, told):
    result = {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": data}
    assert said(caller(bank, answer={"result": result}).run()) == told
