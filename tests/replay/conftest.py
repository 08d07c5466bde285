import pytest

from tests.replay.installation import unique


@pytest.fixture(scope="session")
def site(common_stack):
    return common_stack


@pytest.fixture(scope="session")
def model(site):
    return site.stand_ins["replay"].model


@pytest.fixture(scope="session")
def receiver(site):
    return site.stand_ins["replay"].receiver


@pytest.fixture
def scope():
    return unique("scope")


@pytest.fixture
def http(site, scope):
    with site.client(Turnlane_Scope=scope) as client:
        yield client
