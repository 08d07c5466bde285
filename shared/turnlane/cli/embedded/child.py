"""One child process, with whatever it starts in turn."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from turnlane.core.errors import Unavailable


class Child:
    """A process that is started at once.

    Its output goes to `log`, or with None to our own. `options` go to `subprocess.Popen`.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log: Path | None = None,
        stop_signal: int = signal.SIGTERM,
        **options: Any,
    ) -> None:
        self.name = name
        self.log_path = log
        self.stop_signal = stop_signal
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600) if log else os.dup(2)
        self._log_start = os.fstat(output).st_size
        try:
            # In our process group, Ctrl-C would stop PostgreSQL under a worker that is still draining.
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        finally:
            os.close(output)
        self.pid = self.process.pid
        self._ended = False

    @property
    def alive(self) -> bool:
        if not self._ended and self.process.poll() is not None:
            self._ended = True
            # The children of a killed gunicorn would go on holding its port.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        return not self._ended

    @property
    def exit_code(self) -> int | None:
        return None if self.alive else self.process.returncode

    def log(self) -> str:
        """What it has written so far."""
        if self.log_path is None:
            return ""
        with self.log_path.open("rb") as file:
            file.seek(self._log_start)
            return file.read().decode(errors="replace")

    def wait(self, timeout: float | None = None) -> int | None:
        """Its exit code, or None if it still runs after `timeout`."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        return self.exit_code

    def wait_until(self, ready: Callable[[], bool], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if self.wait(0.03) is not None:
                raise self.failure(f"exited with status {self.exit_code} while starting")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {timeout:g} s")

    def failure(self, what: str) -> Unavailable:
        ending = "\n".join(self.log().splitlines()[-15:])
        return Unavailable(f"{self.name} {what}." + (f" {self.log_path} ends:\n{ending}" if ending else ""))

    def terminate(self) -> None:
        """Ask it to stop, without waiting."""
        self.process.send_signal(self.stop_signal)
        self._signal_all(signal.SIGCONT)  # A suspended process would not act on it.

    def stop(self, timeout: float = 30) -> None:
        self.terminate()
        if self.wait(timeout) is None:
            self.kill()

    def kill(self) -> None:
        self._signal_all(signal.SIGKILL)
        self.wait()

    def _signal_all(self, number: int) -> None:
        if self.alive:
            send_signal(family(self.pid), number)


def family(pid: int) -> list[psutil.Process]:
    """A process and its descendants. PostgreSQL's are not in its process group."""
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def send_signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def turnlane_command(*arguments: object) -> list[str]:
    # Without -P, a redis.py in the user's folder would be imported in place of the library.
    return [sys.executable, "-P", "-m", "turnlane.cli", *map(str, arguments)]
