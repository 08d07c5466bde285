"""A child process that heartbeats for its worker and renews its leases.

A thread could not: with hundreds of engines computing at once it may wait many seconds for the interpreter.
The worker writes to this process's input to show that it is alive, and whether it is connected to Redis.
The input closes when it dies.
"""

import json
import logging
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import psutil

from turnlane.config.settings import Settings, load_settings
from turnlane.core.errors import Unavailable
from turnlane.db.pool import Database
from turnlane.process.logs import configure_logging
from turnlane.queue import workers
from turnlane.queue.workers import WorkerInfo

log = logging.getLogger("turnlane.worker.lease_keeper")

_RENEWALS_PER_LEASE = 5
# See `is_late` in queue/workers.sql.
_HEARTBEAT_SECONDS = 0.7
# A worker that runs no Python for this long has an engine stuck inside C code, and will not come back.
_SILENCE_SECONDS = 60
_WITH_REDIS, _WITHOUT_REDIS = b"+", b"-"


class LeaseKeeper:
    """The worker's side."""

    def __init__(self, settings: Settings, info: WorkerInfo, has_redis: Callable[[], bool]) -> None:
        self._has_redis = has_redis
        self._command = [sys.executable, "-P", "-m", __name__, json.dumps(info)]
        self._environment = {**os.environ, "TURNLANE_DATABASE_URL": settings.require_database_url()}
        self._process = self._start()

    def has_started(self) -> bool:
        """Waits a moment for the first heartbeat, which the keeper announces with one byte."""
        output = self._process.stdout
        assert output is not None
        return bool(select.select([output], [], [], 0.1)[0] and output.read(1))

    def show_life(self) -> None:
        if self._process.poll() is not None:
            log.error("The lease keeper died, and is being started again")
            self._process = self._start()
        with suppress(OSError):
            assert self._process.stdin is not None
            self._process.stdin.write(_WITH_REDIS if self._has_redis() else _WITHOUT_REDIS)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        # Ctrl-C goes to the whole process group, and leases must outlast the drain that it starts.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._environment, bufsize=0
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert process.stdin is not None
        os.set_blocking(process.stdin.fileno(), False)
        return process


def _keep(db: Database, info: WorkerInfo) -> None:
    """Returns when the worker is dead."""
    worker, interval = psutil.Process(info.pid), min(info.lease / _RENEWALS_PER_LEASE, _HEARTBEAT_SECONDS)
    silence, started, has_redis = 0.0, False, False
    while os.getppid() == info.pid:
        with suppress(BlockingIOError):
            if signs := os.read(0, 65_536):
                silence, has_redis = 0, signs.endswith(_WITH_REDIS)
        if silence > _SILENCE_SECONDS:
            log.error("The worker has stopped running Python, and is being killed")
            worker.kill()
            return
        pause = interval
        # A frozen worker must lose its leases, or its sessions would wait for as long as it does.
        if worker.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            try:
                workers.heartbeat(db, info, has_redis)
                started = started or bool(os.write(1, b"."))
            except Unavailable:
                pause = min(interval, 0.25)
            silence += pause
        # With no events requested, poll returns only when the pipe is closed.
        hang_up = select.poll()
        hang_up.register(0, 0)
        if hang_up.poll(pause * 1000):
            return


def _main() -> None:
    settings = load_settings()
    configure_logging(settings)
    info = WorkerInfo(*json.loads(sys.argv[1]))
    db = Database(settings, "lease-keeper", connections=1, patience=max(info.lease / 2, 2))
    os.set_blocking(0, False)
    with suppress(psutil.NoSuchProcess):
        _keep(db, info)
    with suppress(Unavailable):
        workers.retire_worker(db, info.worker)


if __name__ == "__main__":
    _main()
