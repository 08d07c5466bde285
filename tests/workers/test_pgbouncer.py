from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import FILES, Api, config, ok, path
from tests.support.pooler import pooler

pytestmark = pytest.mark.slow


@pytest.fixture
def pooled_url(postgres, database_url):
    with pooler(postgres, 3) as through:
        yield through(database_url)


def test_everything_works_through_pgbouncer_in_transaction_mode(pooled_url, make_stack):
    stack = make_stack(config(), FILES, workers=0, env={"TURNLANE_DATABASE_URL": pooled_url})
    stack.start_worker(wait=False)
    api = Api(stack)

    def converse(session):
        replies = [api.chat(session, f"m{n}") for n in range(10)]
        api.cancel(api.submit(session, "hang"))
        ok(api.http.post(path(session, "/fork")))
        return replies

    with ThreadPoolExecutor(6) as pool:
        for replies in pool.map(converse, "abcdef"):
            assert replies == [f"{2 * n}: m{n}" for n in range(10)]
