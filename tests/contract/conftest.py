"""One installation with an agent for each engine that can call tools. `-k ENGINE` loads only that one."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.api import Api, unique
from tests.support.collector import Collector
from tests.support.model_server import ModelServer
from tests.support.remote_agents import REMOTES, RemoteAgent

AGENTS = Path(__file__).with_name("agents")
ENGINES = [
    "openai",
    "dedalus",
    "python",
    "pydantic-ai",
    "agent-framework",
    "langgraph",
    "openai-agents",
    *REMOTES,
]
_TOOLS = ["shop:refund", "shop:hold", "shop:wire", "shop:crash"]


def settings_of(engine, url):
    if engine in REMOTES:
        return {"engine": "ag-ui", "url": url, "tools": _TOOLS, "safe_to_replay": True}
    settings = {"engine": engine}
    if engine in ("openai", "dedalus"):
        settings |= {"model": "gpt-4o", "base_url": url}
    else:
        settings["target"] = f"by_{engine.replace('-', '_')}:agent"
    if engine in ("openai", "dedalus", "python"):
        settings |= {"tools": _TOOLS, "instructions": "You work in a shop."}
    return settings


def _table(name, settings):
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    return "\n".join([f"[agents.{name}]", *lines, "tool_rules.hold.at_most_once = false", ""])


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def order():
    """Also the session's id, and the user's message."""
    return unique("order")


@pytest.fixture(scope="module")
def engines(request):
    """Those that the selected tests need."""
    items = (item for item in request.session.items if item.module is request.module)
    return sorted({item.callspec.params["engine"] for item in items})


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture(scope="module")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="module")
def remotes(server, engines):
    with ExitStack() as running:
        yield {
            name: running.enter_context(RemoteAgent(name, server.url)) for name in engines if name in REMOTES
        }


@pytest.fixture(scope="module")
def api(make_module_stack, server, collector, engines, remotes):
    first = settings_of("openai", server.url)
    tables = [_table("first", first), _table("careful", first | {"tool_rules.wire.approval": "staff"})]
    for engine in engines:
        settings = settings_of(engine, remotes.get(engine, server).url)
        tables += [_table(engine, settings), _table(f"hasty-{engine}", settings | {"timeout_seconds": 3})]
        tables.append(_table(f"once-{engine}", settings | {"max_attempts": 1}))
        tables.append(_table(f"careful-{engine}", settings | {"tool_rules.wire.approval": "staff"}))
    files = {path.name: path.read_text() for path in AGENTS.glob("*.py")}
    env = {"MODEL_URL": server.url, "DEDALUS_API_KEY": "stand-in", "TURNLANE_LEASE_SECONDS": 5}
    stack = make_module_stack("\n".join(tables), files, env=env | collector.env, concurrency=48)
    for remote in remotes.values():
        remote.set_up(stack.folder)
    for remote in remotes.values():
        remote.wait_until_ready()
    return Api(stack)
