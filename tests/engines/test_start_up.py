import re
import sys

import pytest

from turnlane.config.agents_file import load_config
from turnlane.core.errors import ConfigError
from turnlane.engines.run import AgentRunner
from turnlane.sdk import AgentHarness

MODULE = """
import socket
number = 1
def reply(turn): ...
def two(a, b, c): ...
def odd(link: socket.socket): ...
"""
MODEL = 'model = "m"\nbase_url = "http://127.0.0.1:1/v1"\n'


@pytest.mark.parametrize(
    ("engine", "settings", "fix"),
    [
        ("python", 'target = "start_up_agent"', "module:function"),
        ("python", 'target = "absent_agent:reply"', "Install absent_agent, or put it in"),
        ("python", 'target = "start_up_agent:replay"', 'Did you mean "reply"'),
        ("python", 'target = "start_up_agent:number"', "Name a function"),
        ("python", 'target = "start_up_agent:two"', "must take one argument"),
        ("python", 'target = "start_up_exit:reply"', "SystemExit"),
        ("rules", 'context = { reducer = "start_up_agent:two" }', "must take (history)"),
        ("openai", MODEL + 'api_key_env = "ABSENT_KEY"', "ABSENT_KEY is not set"),
        ("openai", MODEL + 'api_key_env = "sk-pasted-here"', "must be the name of an environment variable"),
        ("openai", MODEL + 'tools = ["start_up_agent:odd"]', "a type that JSON can express"),
        ("openai", MODEL + 'tools = ["start_up_agent:two", "start_up_agent:two"]', "Rename or remove"),
        ("openai", MODEL + "params = { stream = false }", "Remove it from params"),
        ("openai", MODEL + "params = { day = 2026-01-01 }", "params cannot be sent"),
        ("openai", 'model = "m"', "OPENAI_API_KEY is not set"),
        ("dedalus", MODEL, "DEDALUS_API_KEY is not set"),
    ],
)
def test_a_mistake_is_reported_at_start_up_with_its_fix(tmp_path, monkeypatch, engine, settings, fix):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("DEDALUS_API_KEY", raising=False)
    (tmp_path / "start_up_agent.py").write_text(MODULE)
    (tmp_path / "start_up_exit.py").write_text("raise SystemExit(3)")
    (tmp_path / "turnlane.toml").write_text(f'[agents.mine]\nengine = "{engine}"\n{settings}')
    with pytest.raises(ConfigError, match=r'^agent "mine": ') as raised:
        AgentRunner(load_config(tmp_path / "turnlane.toml"))
    assert fix in raised.value.message
    assert "sk-pasted" not in raised.value.message


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dedalus_labs", None)
    (tmp_path / "turnlane.toml").write_text(f'[agents.mine]\nengine = "dedalus"\n{MODEL}')
    with pytest.raises(ConfigError, match=re.escape('pip install ".[dedalus]"')):
        AgentRunner(load_config(tmp_path / "turnlane.toml"))


def test_each_agents_file_gets_the_module_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()
        (folder / "same_name.py").write_text(f"def reply(turn): return {name!r}")
        (folder / "turnlane.toml").write_text('[agents.a]\nengine = "python"\ntarget = "same_name:reply"')
        assert AgentHarness("a", folder / "turnlane.toml").chat("s", "hi") == name
