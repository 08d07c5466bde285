"""Wakes one waiting thread, at a fraction of the cost of `threading.Event`."""

import threading


class Bell:
    def __init__(self) -> None:
        # Held while the bell is silent.
        self._silent = threading.Lock()
        self._silent.acquire()

    def ring(self) -> None:
        if self._silent.locked():
            try:
                self._silent.release()
            except RuntimeError:
                return  # Another thread rang first.

    def wait(self, timeout: float | None = None) -> bool:
        """Returns at once if the bell has rung since the last wait. False if the time ran out."""
        return self._silent.acquire(timeout=-1 if timeout is None else timeout)

    def silence(self) -> None:
        if not self._silent.locked():
            self._silent.acquire()
