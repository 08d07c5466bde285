import pytest

from tests.openai_api.service import Service


@pytest.fixture(scope="session")
def service(common_stack):
    with Service(common_stack, common_stack.stand_ins["openai_api"].model) as started:
        yield started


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
