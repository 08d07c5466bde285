"""Like `threading.Event` for one waiting thread, at a fraction of the cost."""

import threading


class FastEvent:
    def __init__(self) -> None:
        # This lock is held while the event is clear.
        self._clear = threading.Lock()
        self._clear.acquire()

    def set(self) -> None:
        if self._clear.locked():
            try:
                self._clear.release()
            except RuntimeError:
                return  # Another thread set it first.

    def wait(self, timeout: float | None = None) -> bool:
        """Clears the event as it returns. False if the time ran out."""
        return self._clear.acquire(timeout=-1 if timeout is None else timeout)

    def clear(self) -> None:
        if not self._clear.locked():
            self._clear.acquire()
