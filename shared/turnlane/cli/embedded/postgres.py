"""A private PostgreSQL server, reached only through a unix socket."""

import os
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from psycopg import sql

from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.folders import socket_folder
from turnlane.cli.embedded.programs import find_postgres, postgres_account

_OPTIONS = {
    "listen_addresses": "",
    "port": "5432",
    "max_connections": "300",
    "jit": "off",
    "timezone": "UTC",
    # By default a failed statement is logged with its values, and so with the text of messages.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_min_messages": "log",
    "log_checkpoints": "off",
}


class Postgres:
    name = "PostgreSQL"

    def __init__(self, folder: Path, options: Mapping[str, str] | None = None) -> None:
        self._data = folder / "postgres"
        self._log = folder / "postgres.log"
        self._folder = folder
        self._sockets = socket_folder(folder) / "pg"
        self._options = {**_OPTIONS, **(options or {})}
        self._account = postgres_account()
        version = self._data / "PG_VERSION"
        self.programs = find_postgres(int(version.read_text()) if version.exists() else None)

    def url(self, database: str = "turnlane") -> str:
        return f"postgresql://postgres@/{database}?host={self._sockets}&port={self._options['port']}"

    def spawn(self) -> Child:
        if not self._data.exists():
            self._initialize()
        socket_folder(self._folder)
        self._remove_stale_locks()
        with (
            self._handed_over(self._data) as (data, fds),
            self._handed_over(self._sockets) as (sockets, more),
        ):
            options = self._options | {"unix_socket_directories": sockets}
            arguments = ["-D", data, *(f"--{name}={value}" for name, value in options.items())]
            return self._run("postgres", arguments, fds + more)

    def is_ready(self) -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres"), connect_timeout=2):
            return True
        return False

    def create_database(self, name: str = "turnlane") -> str:
        """Create the database unless it exists, and return its URL."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            if not db.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
                db.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self.url(name)

    def _initialize(self) -> None:
        # Built aside, so that an interrupted first start leaves nothing that looks like data.
        draft = self._data.with_name("postgres.new")
        shutil.rmtree(draft, ignore_errors=True)
        with self._handed_over(draft) as (path, fds):
            arguments = ["-D", path, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
            initdb = self._run("initdb", arguments, fds)
        try:
            if initdb.wait() != 0:
                raise initdb.failure("could not create its data")
        finally:
            initdb.kill()
        draft.rename(self._data)

    def _run(self, program: str, arguments: list[str], fds: list[int]) -> Child:
        return Child(
            self.name,
            [self.programs / program, *arguments],
            self._log,
            stop_signal=signal.SIGINT,  # On SIGTERM it waits for every client to leave.
            pass_fds=fds,
            cwd="/",
            env={"PATH": os.defpath, "LC_ALL": "C"},
            **self._account,
        )

    @contextmanager
    def _handed_over(self, folder: Path) -> Iterator[tuple[str, list[int]]]:
        """Make `folder` the server's own. Gives the path it should use, and descriptors it must inherit."""
        folder.mkdir(0o700, exist_ok=True)
        folder.chmod(0o700)
        if self._account and folder.stat().st_uid != self._account["user"]:
            for path in (folder, *folder.rglob("*")):
                os.lchown(path, self._account["user"], self._account["group"])
        if not self._account or sys.platform != "linux":
            yield str(folder), []
            return
        # The server's account cannot walk down to a folder inside root's. An open descriptor
        # gives it this one folder, with no permission loosened above it.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/.", [descriptor]
        finally:
            os.close(descriptor)

    def _remove_stale_locks(self) -> None:
        """Remove the lock files of a server that is gone.

        PostgreSQL mistakes a zombie, or another process that has the old pid, for a running server.
        """
        for lock in (self._data / "postmaster.pid", *self._sockets.glob(".s.PGSQL.*.lock")):
            with suppress(OSError, ValueError, psutil.Error):
                holder = psutil.Process(int(lock.read_text().partition("\n")[0]))
                if holder.name() == "postgres" and holder.status() != psutil.STATUS_ZOMBIE:
                    continue
            lock.unlink(missing_ok=True)
