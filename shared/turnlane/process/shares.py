"""Sharing a limited resource, such as a pool of connections, so that no tenant can take all of it."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Hashable, Mapping

_Ratios = tuple[tuple[Hashable, float], ...]


class Shares:
    """Counts places, such as connections. A holder may take one while it has under `ratio` times the free ones.

    A returned place goes straight to a waiting caller. Holders are served in rotation, oldest caller first.
    """

    def __init__(self, total: int) -> None:
        self.free = total
        self.held: Counter[Hashable] = Counter()
        self._lines: dict[_Ratios, OrderedDict[threading.Event, None]] = {}
        self._lock = threading.Lock()

    def take(self, ratios: Mapping[Hashable, float], patience: float = 0) -> bool:
        """One place, counted against each of these holders."""
        wanted = tuple(ratios.items())
        with self._lock:
            if (taken := self._take_if_allowed(wanted)) or not patience:
                return taken
            called = threading.Event()
            self._lines.setdefault(wanted, OrderedDict())[called] = None
        try:
            called.wait(patience)
        except BaseException:
            if not self._leave_line(wanted, called):
                self.give_back(ratios)
            raise
        return not self._leave_line(wanted, called)

    def give_back(self, ratios: Mapping[Hashable, float]) -> None:
        with self._lock:
            self.free += 1
            for holder in ratios:
                self.held[holder] -= 1
                if not self.held[holder]:
                    del self.held[holder]
            while wanted := next(filter(self._take_if_allowed, self._lines), None):
                line = self._lines.pop(wanted)
                line.popitem(last=False)[0].set()
                if line:
                    self._lines[wanted] = line

    def _take_if_allowed(self, wanted: _Ratios) -> bool:
        if not self.free or any(self.held[holder] >= ratio * self.free for holder, ratio in wanted):
            return False
        self.free -= 1
        for holder, _ in wanted:
            self.held[holder] += 1
        return True

    def _leave_line(self, wanted: _Ratios, called: threading.Event) -> bool:
        """False if it has been given a place."""
        with self._lock:
            if called not in (line := self._lines.get(wanted, OrderedDict())):
                return False
            del line[called]
            if not line:
                del self._lines[wanted]
            return True
