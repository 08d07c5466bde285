import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture(params=["openai", "dedalus"])
def engine(request, monkeypatch):
    monkeypatch.setenv("DEDALUS_API_KEY", "stand-in")
    return request.param
