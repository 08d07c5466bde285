"""Numbers a graph's steps and calls, so that a run which goes on in the middle gives each the number it had."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import ensure_config

from turnlane.core.jsonio import copy_json
from turnlane.engines.frameworks.langgraph.journal import Journal
from turnlane.engines.frameworks.langgraph.saver import Saver
from turnlane.engines.steps.course import Course

# A place, a name, and how many times the place has asked for that.
Key = tuple[str, str, int]


def current_place() -> str:
    """The task that the caller runs in, and those around it, as "node:id|node:id"."""
    return str(ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns", ""))


def nodes_of(place: str) -> list[str]:
    return re.sub(r":[^|]*", "", place).split("|")


class GraphCourse(Course):
    """Numbers the steps within one call of the graph.

    A finished task keeps its numbers, and one that runs again gets the same ones again.
    """

    def __init__(self, journal: Journal, saver: Saver) -> None:
        super().__init__()
        self._journal, self._saver = journal, saver
        self._taken: defaultdict[str, set[int]] = defaultdict(set)
        for place, name, number in (entry["used"] for entry in journal.having("used")):
            if place is None or self.has_finished(place):
                self._taken[name].add(number)
        self._listed = {entry["listed"]: entry["numbers"] for entry in journal.having("listed")}
        # By place and name: the results from turns that asked a question, and then those of this call of the graph.
        self._carried = {tuple(entry["done"]): entry["result"] for entry in journal.having("done")}
        self._results: dict[Key, object] = {}
        self._met: Counter[tuple[str, str]] = Counter()

    def has_finished(self, place: str) -> bool:
        return not self._saver.finished_tasks.isdisjoint(re.findall(r":([^|]*)", place))

    def number(self, name: str) -> int:
        self.use(name, number := self._reserve(name), current_place())
        return number

    def numbers(self, message_id: str | None, names: list[str]) -> list[int]:
        """Reserve a number for each of a message's calls. Each must `use` its number when it comes to run."""
        if message_id and len(known := self._listed.pop(message_id, ())) == len(names):
            with self._lock:
                for name, number in zip(names, known, strict=True):
                    self._taken[name].add(number)
            return list(known)
        numbers = list(map(self._reserve, names))
        self._journal.add({"listed": message_id, "numbers": numbers})
        return numbers

    def use(self, name: str, number: int, place: str | None) -> None:
        """Journal that the task at `place` has this number. With no place, the number is taken for good."""
        self._journal.add({"used": [place, name, number]})

    def step(self, name: str, prepare: Callable[[], Callable[[], Any]]) -> Callable[[], Any]:
        key = self.key(f"step {name}")
        if self.has(key):
            return lambda: self.carried(key)
        once = prepare()

        def noted() -> Any:
            self.note(key, copy_json(result := once()))
            return result

        return noted

    def key(self, name: str) -> Key:
        """Return a key for a step or a call that is the same whichever turn runs its task.

        The ledger's keys differ from turn to turn.
        """
        with self._lock:
            self._met[place := current_place(), name] += 1
            return place, name, self._met[place, name]

    def has(self, key: Key) -> bool:
        return key in self._carried

    def carried(self, key: Key) -> Any:
        return self._journal.pool.unpack(self._carried[key])

    def note(self, key: Key, result: object) -> None:
        self._results[key] = result

    def note_made(self, message_id: str | None, key: Key) -> None:
        self._journal.add({"made": [message_id, key[1]]})

    def note_asked(self, key: Key) -> None:
        self._journal.add({"asked": list(key)})

    def has_asked(self, key: Key) -> bool:
        return any(entry.get("asked") == list(key) for entry in self._journal.earlier)

    def made_before(self, message_id: str | None) -> set[str]:
        """The names of the message's calls that were made in an earlier turn."""
        return {
            entry["made"][1] for entry in self._journal.earlier if entry.get("made", [""])[0] == message_id
        }

    def carry_over(self) -> None:
        """Journal the results within unfinished tasks.

        Those have stopped to ask, will run again in another turn, and must repeat nothing.
        """
        for key, result in self._results.items():
            if not self.has_finished(key[0]):
                self._journal.add({"done": list(key), "result": self._saver.pack(result)})

    def _reserve(self, name: str) -> int:
        with self._lock:
            taken = self._taken[name]
            taken.add(number := next(each for each in range(len(taken) + 1) if each not in taken))
            return number
