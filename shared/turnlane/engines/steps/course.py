"""How the steps of one run of an agent are told apart when they are equal."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any


class Course:
    """They are numbered from 0, in order. An engine that goes on in the middle of a run has a course of its own."""

    def __init__(self) -> None:
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def number(self, name: str) -> int:
        with self._lock:
            self._asked[name] += 1
            return self._asked[name] - 1

    def step(self, name: str, prepare: Callable[[], Callable[[], Any]]) -> Callable[[], Any]:
        """The function that gives the result of a `turn.step`."""
        return prepare()
