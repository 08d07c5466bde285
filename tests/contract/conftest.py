"""One installation with an agent for each engine that can call tools. `-k ENGINE` loads only that one."""

import json
from pathlib import Path

import pytest

from tests.support.api import Api, unique
from tests.support.collector import Collector
from tests.support.model_server import ModelServer

AGENTS = Path(__file__).with_name("agents")
ENGINES = [
    "openai",
    "dedalus",
    "python",
    "pydantic-ai",
    "agent-framework",
    "langgraph",
    "openai-agents",
]
_TOOLS = ["shop:refund", "shop:hold", "shop:wire", "shop:crash"]


def settings_of(engine, url):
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
def api(make_module_stack, server, collector, engines):
    first = settings_of("openai", server.url)
    tables = [_table("first", first), _table("careful", first | {"tool_rules.wire.approval": "staff"})]
    for engine in engines:
        settings = settings_of(engine, server.url)
        tables += [_table(engine, settings), _table(f"hasty-{engine}", settings | {"timeout_seconds": 3})]
        tables.append(_table(f"careful-{engine}", settings | {"tool_rules.wire.approval": "staff"}))
    files = {path.name: path.read_text() for path in AGENTS.glob("*.py")}
    env = {"MODEL_URL": server.url, "DEDALUS_API_KEY": "stand-in", "TURNLANE_LEASE_SECONDS": 5}
    return Api(make_module_stack("\n".join(tables), files, env=env | collector.env, concurrency=48))
