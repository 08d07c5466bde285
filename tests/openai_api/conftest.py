import pytest

from tests.openai_api.service import Service, config, reporting
from tests.support.model_server import ModelServer
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def service(postgres, redis_server):
    env = {
        "TURNLANE_SIGNING_KEYS": "a-signing-key-that-is-long-enough-for-tests",
        "TURNLANE_CALLBACK_ALLOW": "127.0.0.1",
    }
    with (
        ModelServer() as model,
        Stack(config(model) + reporting(model), env=env, postgres=postgres, redis=redis_server) as stack,
        Service(stack, model) as started,
    ):
        yield started
        assert "Request failed" not in stack.logs()
        stack.cli("verify", check=True)


@pytest.fixture
def client(service):
    return service.client


@pytest.fixture
def model(service):
    return service.model


@pytest.fixture
def conversation(client):
    return client.conversations.create().id


@pytest.fixture
def text():
    """An input that no other test sends."""
    return Service.unique()
