import pytest

from tests.front_ends.shop import Shop, config, files
from tests.support.model_server import ModelServer
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def front_end_stack(postgres, redis_server):
    env = ALLOW_LOOPBACK | {"TURNLANE_SIGNING_KEYS": "a-signing-key-that-is-long-enough-for-tests"}
    with (
        ModelServer(default=Shop.model_reply) as model,
        Stack(config(model), files(), env=env, postgres=postgres, redis=redis_server) as stack,
    ):
        stack.model = model
        yield stack
        assert not [line for line in stack.logs().splitlines() if "Request failed" in line]
        stack.cli("verify", check=True)


@pytest.fixture(scope="session")
def shop(front_end_stack):
    return Shop(front_end_stack, front_end_stack.model)
