"""`turnlane migrate` also finds an old worker whose connections do not show it plainly."""

import psycopg
import pytest

from tests.support.api import FILES, Api, config
from tests.support.commands import TURNLANE
from tests.upgrade.releases import Release
from tests.workers.test_pgbouncer import pooled_url  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def revision_of(url):
    with psycopg.connect(url) as db:
        return db.execute("SELECT version_num FROM turnlane.alembic_version").fetchone()


def check_that_migrate_refuses_until_the_worker_is_killed(stack, worker):
    url = stack.env["TURNLANE_DATABASE_URL"]
    Api(stack).chat("s", "one")
    stack.web.stop()
    revision = revision_of(url)

    refused = stack.cli("migrate", program=TURNLANE)
    assert (refused.returncode, f"with pid {worker.pid}\n" in refused.stderr) == (1, True), refused.stderr
    assert revision_of(url) == revision

    worker.kill()
    stack.cli("migrate", program=TURNLANE, check=True)
    assert revision_of(url) > revision
    return refused.stderr


def test_behind_pgbouncer_a_live_worker_counts_and_the_connections_that_it_leaves_do_not(
    pooled_url,  # noqa: F811
    make_stack,
):
    env = {"TURNLANE_DATABASE_URL": pooled_url, "TURNLANE_PGBOUNCER": "true"}
    stack = make_stack(config(), FILES, workers=0, env=env, program=Release("0.2.0").turnlane)
    worker = stack.start_worker(wait=False)
    assert '"turnlane" from ' in check_that_migrate_refuses_until_the_worker_is_killed(stack, worker)


def test_a_worker_that_gives_its_connections_another_name_is_found_by_its_heartbeat(make_stack):
    stack = make_stack(config(), FILES, workers=0, program=Release("0.2.0").turnlane)
    url = f"{stack.database_url}{'&' if '?' in stack.database_url else '?'}application_name=our-workers"
    worker = stack.start_worker(env={"TURNLANE_DATABASE_URL": url})
    assert "backends" not in check_that_migrate_refuses_until_the_worker_is_killed(stack, worker)
