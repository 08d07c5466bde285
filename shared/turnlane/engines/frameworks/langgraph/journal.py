"""Everything that a later attempt, or the turn that answers a question, needs in order to go on with a run.

It is a list of entries, each an object that is known by one of its keys:

run       the first: {"root", "start", "nodes"}
pool      messages, which later entries name by number
put       a checkpoint, and `writes` a task's writes
used      a step or a call has this number, and `listed` the numbers of a message's calls
made      this call of a message has its result
review    the graph wants a person to approve this call
done      the result of a step or a call within a task that has stopped to ask
did       what nodes have done to the turn, outside any step
asked     this call has stopped to ask
shown     the notes and concessions under which the entries after it were made
passed    the answer to the question at this breakpoint has been given
rewrites  see core/rewrites.py
"""

import threading
from collections.abc import Iterator
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.engines.frameworks.langgraph.pool import Pool
from turnlane.engines.running import RunningAttempt

_OF_ONE_TURN = ("run", "used", "listed", "did", "rewrites")


class Journal:
    def __init__(self, run: RunningAttempt | None, pool: Pool, earlier: list[Json], own: list[Json]) -> None:
        """Begin with `earlier`, the entries of the turns that asked, and `own`, this turn's draft.

        Without a `run`, nothing is stored.
        """
        self.pool = pool
        self.lock = threading.RLock()
        self.entries = [*earlier, *own]
        self.earlier = earlier
        self._run, self._earlier = run, len(earlier)
        # Why the run cannot be stored, once that is so.
        self.problem: str | None = None
        for entry in self.having("pool"):
            pool.add(entry["pool"])
        self._pooled = len(pool.messages)

    def having(self, kind: str) -> Iterator[Json]:
        return (entry for entry in list(self.entries) if kind in entry)

    def latest(self, kind: str) -> Any:
        return next((entry[kind] for entry in reversed(self.entries) if kind in entry), None)

    def add(self, entry: Json) -> None:
        with self.lock:
            new, self._pooled = self.pool.messages[self._pooled :], len(self.pool.messages)
            added = [{"pool": new}, entry] if new else [entry]
            if self._run and not self.problem:
                self._run.keep_draft(len(self.entries) - self._earlier, added)
            self.entries += added

    def give_up(self, problem: str) -> None:
        """Stop storing entries, and drop the draft. The run goes on, but a later attempt will start it again."""
        with self.lock:
            self.rewind(0)
            self.problem = problem

    def rewind(self, length: int) -> None:
        """Cut the stored draft, so that a later attempt goes on from where the journal had this length."""
        if self._run and not self.problem:
            self._run.keep_draft(max(length - self._earlier, 0), [])

    def for_next_turn(self) -> list[Json]:
        return [entry for entry in self.entries if entry.keys().isdisjoint(_OF_ONE_TURN)]
