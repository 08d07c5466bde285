import pytest

from tests.queue.driver import Queue


@pytest.fixture
def queue(database_url, redis_url):
    with Queue(database_url, redis_url) as made:
        yield made
