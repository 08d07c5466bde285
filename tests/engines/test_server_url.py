"""Which server an agent's model requests go to, and with which key."""

import pytest

from tests.engines.attempts import Subject, assistant, model
from tests.support.model_server import ModelServer, say
from turnlane.config.agents import OpenAIAgent
from turnlane.config.model_servers import is_at_openai, server_url
from turnlane.core.errors import ConfigError
from turnlane.engines.prompt.memory import server_of
from turnlane.sdk import AgentHarness, Client

AGENT = OpenAIAgent(engine="openai", model="m")
AGENTS_FILE = 'default_agent = "a"\n[agents.a]\nengine = "openai"\nmodel = "m"\n'


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "DEDALUS_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def variable(engine):
    return f"{engine.upper()}_BASE_URL"


def test_the_variable_names_the_server_and_it_gets_the_key(server, engine, variable, monkeypatch):
    monkeypatch.setenv(variable, server.url)
    monkeypatch.setenv(f"{engine.upper()}_API_KEY", "secret")
    server.script(say("private"))
    assert Subject(engine, model="m").run().output == [assistant("private")]
    [request] = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", "Bearer secret")


def test_base_url_wins_over_the_variable(server, engine, variable, monkeypatch):
    with ModelServer() as other:
        for value in (other.url, ""):
            monkeypatch.setenv(variable, value)
            model(server, engine).run()
        assert (len(server.requests), other.requests) == (2, [])


@pytest.mark.parametrize(
    "value", ["", " ", "localhost:8000/v1", "ftp://127.0.0.1", "http://", "http://me:hunter2@127.0.0.1:port"]
)
def test_an_empty_or_malformed_variable_stops_the_start(engine, variable, monkeypatch, value):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=f"{variable} is (empty|not an http)") as raised:
        Subject(engine, model="m")
    assert "hunter2" not in raised.value.message


def test_an_empty_base_url_stops_the_start(engine):
    with pytest.raises(ConfigError, match="base_url is empty"):
        Subject(engine, model="m", base_url="")


def test_with_neither_setting_the_server_is_openais(monkeypatch):
    assert (server_url(AGENT), is_at_openai(AGENT)) == ("https://api.openai.com/v1", True)
    with pytest.raises(ConfigError, match="OPENAI_API_KEY is not set"):
        Subject("openai", model="m")


def test_what_one_server_wrote_is_not_taken_for_anothers(monkeypatch):
    public = server_of(AGENT)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    named = OpenAIAgent(engine="openai", model="m", base_url="http://127.0.0.1:1/v1")
    assert public != server_of(AGENT) == server_of(named)


def test_the_harness_calls_the_variables_server_and_needs_no_key(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    (tmp_path / "turnlane.toml").write_text(AGENTS_FILE)
    server.script(say("private"))
    assert AgentHarness("a", tmp_path / "turnlane.toml").chat("s", "hi") == "private"
    assert "Authorization" not in server.requests[0].headers


def test_an_installation_calls_the_variables_server(server, make_stack):
    stack = make_stack(AGENTS_FILE, env={"OPENAI_BASE_URL": server.url})
    server.script(say("private"), say("short"))
    with Client(stack.url, stack.key) as client:
        assert client.chat("s", "hi") == "private"
    stack.http.post("/v1/responses", json={"model": "a", "input": "hi", "max_output_tokens": 50})
    assert server.requests[1].body["max_tokens"] == 50
