"""Stops the children of a parent that was killed with no chance to stop them itself.

The parent lists its children in a file. A shell waits on a pipe that closes when the parent dies, and
then runs this module on that file. In case the shell died too, the next `up` reads the file again.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

from turnlane.cli.embedded.child import Child, family, send_signal
from turnlane.client.running import ProcessId, write_private

_PATIENCE_SECONDS = 10


class OrphanGuard:
    """Has the children that are added to it stopped if this process is killed.

    Leave its block only after stopping them.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"children-{os.getpid()}.json"
        self._children: list[tuple[ProcessId, int]] = []

    def __enter__(self) -> Self:
        afterwards = [sys.executable, "-P", "-m", __name__, str(self._path)]
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *afterwards],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._watcher.kill()
        self._watcher.communicate()
        self._path.unlink(missing_ok=True)

    def add(self, child: Child, stop_signal: int) -> None:
        living = [entry for entry in self._children if entry[0].is_alive()]
        self._children = [*living, (ProcessId.of(child.pid), stop_signal)]
        write_private(self._path, {"parent": ProcessId.of(os.getpid()), "children": self._children})


def stop_orphans(folder: Path) -> None:
    for path in folder.glob("children-*.json"):
        _stop_listed(path, only_if_orphaned=True)


def _stop_listed(path: Path, *, only_if_orphaned: bool) -> None:
    try:
        listed = json.loads(path.read_bytes())
    except FileNotFoundError:
        return
    if only_if_orphaned and ProcessId(*listed["parent"]).is_alive():
        return
    for identity, stop_signal in reversed(listed["children"]):
        _stop(ProcessId(*identity), stop_signal)
    path.unlink(missing_ok=True)


def _stop(orphan: ProcessId, stop_signal: int) -> None:
    if not orphan.is_alive():
        return
    processes = family(orphan.pid)
    send_signal(processes[:1], stop_signal)
    for _ in range(2):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while orphan.is_alive() and time.monotonic() < deadline:
            time.sleep(0.02)
        send_signal(processes, signal.SIGKILL)


if __name__ == "__main__":
    _stop_listed(Path(sys.argv[1]), only_if_orphaned=False)
