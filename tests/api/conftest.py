import pytest

from tests.support.api import FILES, Api, config, scripted, unique
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.stack import Stack

CONFIG = config(
    scripted("other"),
    scripted("private", tenants=["acme"]),
    scripted("patient", on_busy="merge", merge_wait_seconds=3600),
    scripted("capped", on_busy="merge", merge_wait_seconds=1, merge_max_wait_seconds=2),
    scripted("fleeting", expire_after_seconds=0.5),
)


@pytest.fixture(scope="session")
def api_stack(postgres, redis_server):
    with Stack(CONFIG, FILES, env=ALLOW_LOOPBACK, workers=2, postgres=postgres, redis=redis_server) as stack:
        yield stack


@pytest.fixture(scope="session")
def api(api_stack):
    return Api(api_stack)


@pytest.fixture
def session():
    return unique()


@pytest.fixture
def gate():
    return unique("gate")
