import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.support.api import FILES, Api, config, ok, path
from tests.support.servers import free_port
from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.programs import postgres_account

pytestmark = pytest.mark.slow


PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@pytest.fixture
def pooled_url(postgres, database_url):
    if not PGBOUNCER and not os.environ.get("CI"):
        pytest.skip("pgbouncer is not installed")
    direct, port = psycopg.conninfo.conninfo_to_dict(database_url), free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        # Under root, PgBouncer runs as PostgreSQL's account, which reaches the socket only by a descriptor.
        sockets = os.open(direct["host"], os.O_RDONLY)
        host = f"/proc/self/fd/{sockets}" if postgres_account() else direct["host"]
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\npooled = host={host} port=5432 user=postgres dbname={direct['dbname']}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\n"
        )
        command = [PGBOUNCER, folder / "pgbouncer.ini"]
        pooler = Child(
            "pgbouncer", command, folder / "log", pass_fds=[sockets], cwd="/", **postgres_account()
        )
        os.close(sockets)
        try:
            pooler.wait_until(lambda: "process up" in pooler.log())
            yield f"postgresql://postgres@127.0.0.1:{port}/pooled"
        finally:
            pooler.kill()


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
