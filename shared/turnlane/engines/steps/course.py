"""How the steps of one run of an agent are told apart when they are equal."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any


class Course:
    """Numbers equal steps from 0, in the order in which they are asked for.

    An engine that can go on in the middle of a run has a subclass of its own.
    """

    def __init__(self) -> None:
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def number(self, name: str) -> int:
        with self._lock:
            self._asked[name] += 1
            return self._asked[name] - 1

    def step(self, name: str, prepare: Callable[[], Callable[[], Any]]) -> Callable[[], Any]:
        """Return the function that gives the result of a `turn.step`.

        `prepare` numbers the step and makes that function.
        """
        return prepare()
