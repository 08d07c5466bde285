from contextlib import ExitStack

import pytest

from turnlane.sdk import AgentHarness, SessionStore


@pytest.fixture(params=["memory", "json", "sqlite", "redis", "postgresql"])
def store(request, tmp_path):
    """What to pass as `store`. Harnesses that are given the same one share their sessions."""
    match request.param:
        case "memory":
            return SessionStore()
        case "json" | "sqlite":
            return f"{request.param}:///{tmp_path}/new folder/chat?.data"
        case "redis":
            return request.getfixturevalue("redis_url")
        case "postgresql":
            return request.getfixturevalue("database_url")


@pytest.fixture
def harness(store):
    with ExitStack() as opened:
        yield lambda *args, **options: opened.enter_context(AgentHarness(*args, store=store, **options))
