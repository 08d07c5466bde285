import pytest

from tests.queue.driver import Queue


@pytest.fixture
def queue(migrated_database_url, redis_url):
    with Queue(migrated_database_url, redis_url) as made:
        yield made
