"""Real PostgreSQL and Redis servers, started as `turnlane up` starts them, with ways to break them."""

import itertools
import shutil
import socket
import tempfile
from pathlib import Path

import psycopg
import redis

from tests.support.commands import clean_environment, run_turnlane
from tests.support.freezing import freeze, thaw
from tests.support.waiting import wait_until
from turnlane.cli.embedded.postgres import Postgres
from turnlane.cli.embedded.redis import Redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Server:
    """A context manager. `process` is the running `Child`."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="turnlane-", dir="/tmp"))
        self.process = None
        self._numbers = itertools.count(1)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)

    @property
    def pid(self):
        return self.process.pid

    def start(self):
        """Start it, on the same data and URL as before, and wait until it answers."""

        def answers():
            # Just after a kill, PostgreSQL exits if one of its old processes is still on its way out.
            if not (self.process and self.process.alive):
                self.process = self.server.spawn()
            return self.server.is_ready()

        try:
            wait_until(answers)
        except AssertionError:
            raise self.process.failure("did not start") from None

    def stop(self):
        self.process.stop()

    def kill(self):
        self.process.kill()

    def restart(self):
        """kill -9, then start."""
        self.kill()
        self.start()

    def freeze(self):
        freeze(self.process)

    def thaw(self):
        thaw(self.process)

    def log(self):
        return self.process.log()


class PostgresServer(_Server):
    def __init__(self, **options):
        """`options` are PostgreSQL's own settings, as text."""
        super().__init__()
        self.server = Postgres(self.folder, options)
        self._has_template = False
        # From a database's URL to the one that Turnlane is given.
        self.for_turnlane = lambda url: url

    def new_database(self):
        """The URL of a fresh, empty database."""
        return self.server.create_database(f"test_{next(self._numbers)}")

    def new_migrated_database(self):
        """The URL of a fresh copy of a database on which `turnlane migrate` has run."""
        if not self._has_template:
            url = self.server.create_database("migrated")
            run_turnlane("migrate", env=clean_environment() | {"TURNLANE_DATABASE_URL": url}, cwd=self.folder)
            self._has_template = True
        name = f"test_{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE migrated")
        return self.server.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def _execute(self, statement):
        with psycopg.connect(self.server.url("postgres"), autocommit=True) as db:
            db.execute(statement)


class RedisServer(_Server):
    def __init__(self, databases=1024):
        super().__init__()
        self.server = Redis(self.folder, databases)

    def new_database(self):
        """The URL of an empty database. Publish/subscribe channels are shared by all of a server's."""
        return self.server.url(next(self._numbers))

    def flush(self):
        with redis.Redis.from_url(self.server.url()) as client:
            client.flushall()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
