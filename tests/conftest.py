"""Real servers for every test. Each pytest process starts its own, so parallel runs share nothing."""

import os
import signal
from contextlib import ExitStack

import pytest

from tests.support.api import FILES, config
from tests.support.common_stack import start_common_stack
from tests.support.pooler import pooler
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.servers import PostgresServer, RedisServer
from tests.support.stack import Stack

NO_UPLOADS = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}

# The files that use one of these run in the same pytest process, because a second would start it again.
_SHARED_STACKS = ("common_stack", "api_stack", "desk_stack", "front_end_stack", "shop_stack", "channel_stack")
# Each has a file that takes minutes.
_LONG_FOLDERS = ("chaos", "upgrade", "install", "contract")


def pytest_addoption(parser):
    parser.addoption(
        "--pgbouncer", action="store_true", help="Turnlane reaches PostgreSQL through PgBouncer."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Groups the tests, and starts the large groups first so that the processes end together."""
    stacks = {item.path: name for name in _SHARED_STACKS[::-1] for item in items if name in item.fixturenames}
    for item in items:
        group = stacks.get(item.path, f"{item.path.parent.name}.{item.path.stem}")
        # One chaos run fills two cores, so they take turns.
        item.add_marker(pytest.mark.xdist_group("chaos" if item.path.parent.name == "chaos" else group))
    ranks = {name: rank for rank, name in enumerate(_SHARED_STACKS + _LONG_FOLDERS)}
    items.sort(key=lambda item: ranks.get(stacks.get(item.path, item.path.parent.name), len(ranks)))


@pytest.fixture(scope="session", autouse=True)
def _no_outside_installation(tmp_path_factory):
    """Keeps tests away from the settings and the `turnlane up` of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TURNLANE_")]:
            patch.delenv(name)
        for name, value in NO_UPLOADS.items():
            patch.setenv(name, value)
        patch.setenv("TURNLANE_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_reaches_commands():
    """A shell's background job ignores SIGINT, and so would every command that a test interrupts."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    # Tests only ever kill processes, and what a killed process wrote is kept without fsync.
    with PostgresServer(fsync="off") as server, ExitStack() as running:
        if pytestconfig.getoption("pgbouncer"):
            server.for_turnlane = running.enter_context(pooler(server, 10))
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture
def migrated_database_url(postgres):
    url = postgres.new_migrated_database()
    yield postgres.for_turnlane(url)
    postgres.drop_database(url)


@pytest.fixture
def redis_url(redis_server):
    return redis_server.new_database()


@pytest.fixture(scope="session")
def stack(postgres, redis_server):
    """One worker, the scripted agent and callbacks to loopback. It is shared: use a scope of your own."""
    with Stack(config(), FILES, env=ALLOW_LOOPBACK, postgres=postgres, redis=redis_server) as shared:
        yield shared


@pytest.fixture(scope="session")
def common_stack(postgres, redis_server):
    """The agents of many folders, with signing on. Use a scope or session ids of your own, and kill nothing."""
    with start_common_stack(postgres, redis_server) as shared:
        yield shared


@pytest.fixture(scope="session")
def channel_stack(postgres, redis_server):
    """A channel of each kind, on stand-ins. Use a person or a scope of your own, and kill nothing."""
    # The platforms' libraries take a second to import.
    from tests.support.messaging import start_channel_stack

    with start_channel_stack(postgres, redis_server) as shared:
        yield shared


def _stack_factory(postgres, redis_server):
    with ExitStack() as stacks:

        def make(config="", files=None, *, private=False, **options):
            """Takes the arguments of `Stack`. With `private`, its servers are its own and may be broken."""
            shared = {} if private else {"postgres": postgres, "redis": redis_server}
            made = stacks.enter_context(Stack(config, files, **shared | options))
            stacks.callback(lambda: print(made.logs()[-20_000:]))  # pytest shows this beside a failure.
            return made

        yield make


make_stack = pytest.fixture(_stack_factory, name="make_stack")
make_module_stack = pytest.fixture(_stack_factory, name="make_module_stack", scope="module")
