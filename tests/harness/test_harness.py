import asyncio
import subprocess
import sys
import threading
from collections import defaultdict

import pytest

from tests.engines.attempts import assistant, calling, result, user
from tests.support.model_server import ModelServer, calls, fail, hang
from turnlane.core.errors import InvalidRequest
from turnlane.sdk import AgentHarness, ConfigError, RetryLater, SessionStore, TurnFailed
from turnlane.sdk.harness_config import choose_agents
from turnlane.sdk.harness_turn import Rates

NOW = {"Retry-After": 0}
CONFIG = """
[agents.model]
engine = "openai"
model = "m"
base_url = "{url}"
tools = ["os:getpid"]
max_attempts = 2
{extra}

[agents.unused]
engine = "python"
target = "not_installed:reply"
"""


class OwnStore:
    def __init__(self):
        self.sessions = defaultdict(list)

    def get_or_create(self, session_id):
        return self.sessions[session_id]

    def get_history(self, session_id):
        return self.sessions[session_id]

    def add_message(self, session_id, role, content):
        self.sessions[session_id].append({"role": role, "content": content})


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def config(server, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(extra=""):
        (tmp_path / "turnlane.toml").write_text(CONFIG.format(url=server.url, extra=extra))
        return tmp_path / "turnlane.toml"

    return write


def roles(harness):
    return [message["role"] for message in harness.store.get_history("s")]


def test_a_store_of_three_methods_works():
    def reply(turn):
        turn.state["n"] = turn.state.get("n", 0) + 1
        return [calling("a"), result("a"), assistant(f"{turn.state['n']} after {len(turn.history)}")]

    harness = AgentHarness(reply, store=(store := OwnStore()))
    assert [harness.chat("s", "hi") for _ in range(2)] == ["1 after 0", "2 after 2"]
    assert harness.store is store
    assert store.sessions == {"s": [user("hi"), assistant("1 after 0"), user("hi"), assistant("2 after 2")]}


def test_a_subclass_of_the_memory_store_has_its_methods_called():
    class Shouting(SessionStore):
        def add_message(self, session_id, role, content):
            super().add_message(session_id, role, content.upper())

    harness = AgentHarness(lambda turn: "yes", store=Shouting())
    harness.chat("s", "hi")
    assert harness.store.get_history("s") == [user("HI"), assistant("YES")]


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"agent": "rule"}, 'Did you mean "rules"'),
        ({"store": object()}, "has no get_or_create"),
        ({"store": OwnStore(), "signing_keys": ["key"]}, "cannot hold signatures"),
        ({"signing_keys": "key"}, "must be a list"),
        ({"context": {"max_mesages": 3}}, 'Did you mean "max_messages"'),
        ({"context": {"summarize_with": "rules"}}, "Add max_messages"),
    ],
)
def test_a_wrong_argument_names_its_fix(options, fix):
    with pytest.raises(ConfigError, match=fix):
        AgentHarness(**options)


def test_no_file_is_read_unless_it_is_given(tmp_path, monkeypatch):
    (tmp_path / "turnlane.toml").write_text("not TOML")
    monkeypatch.chdir(tmp_path)
    assert AgentHarness().chat("s", "我住在上海") == "好的，你住在上海。"


def test_a_retry_keeps_the_turns_id_and_starts_from_the_stored_state():
    seen = []

    def reply(turn):
        seen.append((turn.attempt, turn.root_id, dict(turn.state)))
        turn.state["dirty"] = True
        if turn.attempt < 3:
            raise RetryLater(after=0)
        return "done"

    assert AgentHarness(reply).chat("s", "hi") == "done"
    assert seen == [(attempt, seen[0][1], {}) for attempt in (1, 2, 3)]


def test_a_retry_goes_on_from_the_finished_call(server, config):
    server.script(calls(("getpid", {})), fail(503, headers=NOW))
    harness = AgentHarness("model", config())
    assert harness.chat("s", "hi") == "echo: hi"
    assert server.requests[2].messages == server.requests[1].messages
    assert roles(harness) == ["user", "assistant", "tool", "assistant"]


def test_a_failed_turn_keeps_its_input_and_calls_once_a_tool_has_finished(server, config):
    server.script(calls(("getpid", {})), fail(401, "no good"))
    harness = AgentHarness("model", config())
    with pytest.raises(TurnFailed, match="no good"):
        harness.chat("s", "hi")
    assert roles(harness) == ["user", "assistant", "tool"]


def test_the_fallback_answers_when_the_attempts_run_out(server, config):
    server.default = fail(503, headers=NOW)
    harness = AgentHarness("model", config('fallback = "rules"'))
    assert (harness.chat("s", "我住在上海"), len(server.requests)) == ("好的，你住在上海。", 2)


@pytest.mark.slow
@pytest.mark.parametrize("keep_alive", [True, False], ids=["dripping", "silent"])
def test_the_deadline_closes_the_model_connection(server, config, keep_alive):
    server.script(hang(keep_alive))
    with pytest.raises(TurnFailed) as raised:
        AgentHarness("model", config(), timeout_seconds=1, max_attempts=1).chat("s", "hi")
    assert raised.value.code == "timeout"
    assert server.requests[0].closed.wait(30)


def test_a_hung_function_does_not_hold_its_session():
    release = threading.Event()
    store = SessionStore()
    with pytest.raises(TurnFailed, match="timeout_seconds"):
        AgentHarness(lambda turn: release.wait(), store=store, timeout_seconds=0.05, max_attempts=1).chat(
            "s", "a"
        )
    assert AgentHarness(lambda turn: str(turn.history), store=store).chat("s", "b") == "[]"
    release.set()


def test_requests_are_spaced_by_the_agents_rate(config):
    rates = Rates(choose_agents("model", config("requests_per_minute = 0.01"), {})[0])
    assert [round(rates.reserve("model"), -3) for _ in range(3)] == [0, 6000, 12_000]


def test_a_tool_result_must_answer_an_open_call():
    harness = AgentHarness(lambda turn: [calling("a")] if turn.text else "thanks")
    assert harness.chat("s", "hi") == ""
    with pytest.raises(InvalidRequest, match="no open tool call"):
        harness.chat("s", [result("b")])
    assert harness.chat("s", [result("a")]) == "thanks"


def test_async_turns_run_in_the_order_of_their_calls():
    async def reply(turn):
        return str(len(turn.history) // 2)

    async def main():
        harness = AgentHarness(reply)
        return await asyncio.gather(*(harness.achat("s", "hi") for _ in range(50)))

    assert asyncio.run(main()) == [str(n) for n in range(50)]


def test_cancelling_an_async_turn_closes_the_connection_and_stores_nothing(server, config):
    server.script(hang())
    harness = AgentHarness("model", config())

    async def main():
        task = asyncio.create_task(harness.achat("s", "never mind"))
        await asyncio.to_thread(server.wait_for_requests)
        task.cancel()
        await harness.achat("s", "hi")

    asyncio.run(main())
    assert server.requests[0].closed.wait(30)
    assert harness.store.get_history("s") == [user("hi"), assistant("echo: hi")]


def test_importing_the_turn_context_loads_no_library():
    script = "import sys; from turnlane.sdk import TurnContext; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
