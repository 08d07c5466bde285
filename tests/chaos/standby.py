"""A PostgreSQL primary with a synchronous standby, which can change places."""

import shutil
import subprocess

import psycopg

from tests.support.servers import PostgresServer
from tests.support.waiting import wait_until

DATABASE = "chaos"


class _Reachable(PostgresServer):
    def start(self):
        super().start()
        # Under root the servers have another account, which could not otherwise get to each other's socket.
        for folder in (self.folder, self.folder / "sockets"):
            folder.chmod(0o711)


class Pair:
    """A context manager. `url` names both servers, and no more, as an operator might write it."""

    def __enter__(self):
        self.primary, self.standby = (_Reachable(wal_retrieve_retry_interval="200ms") for _ in range(2))
        self.primary.__enter__().server.create_database(DATABASE)
        hosts = [socket_folder(server) for server in (self.primary, self.standby)]
        self.url = f"postgresql://postgres@/{DATABASE}?host={','.join(hosts)}"
        _ask(self.primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        _ask(self.primary, "SELECT pg_reload_conf()")
        self._copy_to_standby()
        return self

    def __exit__(self, *_):
        for server in (self.standby, self.primary):
            server.__exit__()

    def fail_over(self):
        self.primary.kill()
        assert _ask(self.standby, "SELECT pg_promote()") == [(True,)]
        self.primary, self.standby = self.standby, self.primary
        self._copy_to_standby()

    def _copy_to_standby(self):
        data = self.standby.folder / "postgres"
        shutil.rmtree(data, ignore_errors=True)
        command = [self.primary.server.programs / "pg_basebackup", "--write-recovery-conf", "--no-sync"]
        source = ["--host", socket_folder(self.primary), "--username", "postgres"]
        subprocess.run([*command, *source, "--checkpoint=fast", "--pgdata", data], check=True)
        self.standby.start()
        wait_until(lambda: _ask(self.primary, "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"))


def socket_folder(server):
    return psycopg.conninfo.conninfo_to_dict(server.server.url())["host"]


def _ask(server, statement):
    with psycopg.connect(server.server.url("postgres"), autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else []
