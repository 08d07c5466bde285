"""Sharing a process's scarce places, so that no tenant can take all of them."""

import threading
from collections import Counter
from collections.abc import Hashable, Mapping


class Shares:
    """A holder gets one more place only while it has fewer than `ratio` times as many as are free."""

    def __init__(self, total: int) -> None:
        self.free = total
        self.held: Counter[Hashable] = Counter()
        self._changed = threading.Condition()

    def take(self, ratios: Mapping[Hashable, float], patience: float = 0) -> bool:
        """One place, counted against each of these holders."""

        def is_allowed() -> bool:
            return self.free > 0 and all(
                self.held[each] < ratio * self.free for each, ratio in ratios.items()
            )

        with self._changed:
            if not self._changed.wait_for(is_allowed, patience):
                return False
            self.free -= 1
            self.held.update(ratios.keys())
            return True

    def give_back(self, ratios: Mapping[Hashable, float]) -> None:
        with self._changed:
            self.free += 1
            for holder in ratios:
                self.held[holder] -= 1
                if not self.held[holder]:
                    del self.held[holder]
            self._changed.notify_all()
