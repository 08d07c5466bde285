"""Keeps processes running until a signal says stop. Between events it sleeps and uses no CPU."""

import logging
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.orphans import OrphanGuard
from turnlane.core.errors import ConfigError

log = logging.getLogger(__name__)

_CONFIG_MISTAKE = 2
_STEADY_SECONDS = 10
_MAX_RESTART_DELAY_SECONDS = 10


class StopRequested(Exception):
    pass


@dataclass
class _Service:
    spawn: Callable[[], Child]
    is_server: bool
    child: Child
    started: float
    exits: int = 0
    quick_exits: int = 0
    restart_at: float | None = None


class Supervisor:
    """Restarts the processes that die.

    Use it as a context manager on the main thread. Leaving it stops every process.
    """

    def __init__(self, guard: OrphanGuard, drain_seconds: float) -> None:
        self._guard = guard
        self._drain_seconds = drain_seconds
        self._services: list[_Service] = []
        self._jobs: list[Child] = []
        self._stop_requests = 0
        self.outlasts_config_mistakes = False

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        self._signals, writer = map(self._cleanup.enter_context, socket.socketpair())
        writer.setblocking(False)
        self._cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        numbers = [signal.SIGCHLD, signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            numbers.append(signal.SIGHUP)
        for number in numbers:
            self._cleanup.callback(signal.signal, number, signal.signal(number, self._on_signal))
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            roles = [service.child for service in self._services if not service.is_server]
            self._drain(roles + self._jobs)
            for service in self._services:
                service.child.stop()

    def keep_running(self, spawn: Callable[[], Child], *, is_server: bool = False) -> None:
        """Start a process, and restart it whenever it exits.

        Servers are stopped last, and cleanly even when orphaned.
        """
        self._services.append(_Service(spawn, is_server, self._spawn(spawn, is_server), time.monotonic()))

    def run_once(self, spawn: Callable[[], Child]) -> Child:
        self._jobs.append(self._spawn(spawn, is_server=False))
        return self._jobs[-1]

    def finish(self, job: Child) -> None:
        self.wait_until(lambda: not job.alive)
        _refuse_config_mistake(job)
        if job.exit_code:
            raise job.failure(f"exited with status {job.exit_code}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Wait for a step of start-up.

        A process that keeps exiting meanwhile is reported, and not restarted for ever.
        """
        while not ready():
            self.step(0.05)
            for service in self._services:
                if service.exits >= 3:
                    raise service.child.failure("keeps exiting")

    def restart_roles(self) -> None:
        """Restart web and workers. A worker finishes its running turns first."""
        for service in self._services:
            if not service.is_server:
                service.child.terminate()
                service.restart_at, service.quick_exits = time.monotonic(), 0

    def run_forever(self) -> None:
        while True:
            self.step(3600)

    def step(self, longest_sleep: float) -> None:
        if self._stop_requests:
            raise StopRequested
        for service in self._services:
            if not service.child.alive:
                self._revive(service)
        due = [service.restart_at - time.monotonic() for service in self._services if service.restart_at]
        self._sleep(min([longest_sleep, *due]))

    def _revive(self, service: _Service) -> None:
        now = time.monotonic()
        if service.restart_at is None:
            if not service.is_server and not self.outlasts_config_mistakes:
                _refuse_config_mistake(service.child)
            service.exits += 1
            service.quick_exits = service.quick_exits + 1 if now - service.started < _STEADY_SECONDS else 0
            delay = min(0.1 * 2 ** min(service.quick_exits, 10), _MAX_RESTART_DELAY_SECONDS)
            service.restart_at = now + delay
            see = f" See {service.child.log_path}." if service.child.log_path else ""
            name, status = service.child.name, service.child.exit_code
            log.warning("%s exited with status %s. Restarting it in %.1f s.%s", name, status, delay, see)
        elif now >= service.restart_at:
            service.started, service.restart_at = now, None
            try:
                service.child = self._spawn(service.spawn, service.is_server)
            except OSError as error:  # A full disk or process table must not stop the others.
                log.error("Cannot start %s: %s", service.child.name, error)
                self._revive(service)

    def _spawn(self, spawn: Callable[[], Child], is_server: bool) -> Child:
        child = spawn()
        try:
            self._guard.add(child, child.stop_signal if is_server else signal.SIGKILL)
        except OSError as error:
            log.warning("Cannot record the process id of %s: %s", child.name, error)
        return child

    def _drain(self, roles: list[Child]) -> None:
        for role in roles:
            role.terminate()
        start, told = time.monotonic(), False
        while any(role.alive for role in roles) and self._stop_requests < 2:
            waited = time.monotonic() - start
            if waited > self._drain_seconds + 10:
                break
            if waited > 3 and not told:
                log.warning(
                    "Waiting for running turns and requests. Ctrl-C again stops now; no turn is lost."
                )
                told = True
            self._sleep(0.5)
        for role in roles:
            role.kill()

    def _on_signal(self, number: int, _frame: object) -> None:
        self._stop_requests += number != signal.SIGCHLD

    def _sleep(self, seconds: float) -> None:
        """Any signal ends the sleep early, including the one for a child's exit."""
        if select.select([self._signals], [], [], max(seconds, 0))[0]:
            self._signals.recv(4096)


def _refuse_config_mistake(child: Child) -> None:
    if child.exit_code == _CONFIG_MISTAKE:
        raise ConfigError(f"{child.name} cannot start. Fix what it reported above, then start again.")
