import pytest

from tests.rollouts.driver import Site


@pytest.fixture
def site(migrated_database_url, redis_url):
    with Site(migrated_database_url, redis_url) as made:
        made.serve()
        yield made
