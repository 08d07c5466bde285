"""PgBouncer in transaction mode, in front of all the databases of one server."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.servers import free_port
from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.programs import postgres_account

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def pooler(postgres, connections):
    """Gives a function from a database's URL to the one that leads through it."""
    if not PGBOUNCER and not os.environ.get("CI"):
        pytest.skip("pgbouncer is not installed")
    direct, port = psycopg.conninfo.conninfo_to_dict(postgres.server.url("postgres")), free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        # Under root, PgBouncer runs as PostgreSQL's account, which reaches the socket only by a descriptor.
        sockets = os.open(direct["host"], os.O_RDONLY)
        host = f"/proc/self/fd/{sockets}" if postgres_account() else direct["host"]
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={host} port=5432 user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {connections}\nmax_client_conn = 500\n"
        )
        command = [PGBOUNCER, folder / "pgbouncer.ini"]
        running = Child(
            "pgbouncer", command, folder / "log", pass_fds=[sockets], cwd="/", **postgres_account()
        )
        os.close(sockets)
        try:
            running.wait_until(lambda: "process up" in running.log())
            address = f"postgresql://postgres@127.0.0.1:{port}/"
            yield lambda url: address + psycopg.conninfo.conninfo_to_dict(url)["dbname"]
        finally:
            running.kill()
