"""Which of an engine's model requests were refused, so that a trial can end there and run nothing after them."""

from collections import Counter
from collections.abc import Hashable

# A request is known by the part of the agent that makes it, and by how many answers that part has had before.
Place = tuple[Hashable, int]


class Places:
    """The requests of one run of an engine. In a trial, `goal` holds the requests that were refused."""

    def __init__(self, goal: frozenset[Place] | None = None) -> None:
        self.is_trial = goal is not None
        self.refused: set[Place] = set()
        # True once a recovery trial has reached a side effect, which it must not run.
        self.is_blocked = False
        self._has_goal = bool(goal)
        self._ahead = set(goal or ())
        self._answers: Counter[Hashable] = Counter()
        self._open: dict[str, Hashable] = {}

    @property
    def is_near_goal(self) -> bool:
        """Whether every request that was refused has at least begun."""
        return self._ahead <= {(asker, self._answers[asker]) for asker in list(self._open.values())}

    @property
    def is_past_goal(self) -> bool:
        return self._has_goal and not self._ahead

    def begin(self, step_id: str, asker: Hashable) -> None:
        self._open[step_id] = asker

    def end(self, step_id: str, *, failed: bool) -> None:
        if (asker := self._open.pop(step_id, None)) is None:
            return
        if failed:
            self.refused.add((asker, self._answers[asker]))
        else:
            self.answer(asker)

    def answer(self, asker: Hashable) -> None:
        """Count an answer to `asker`. A saved response that is given again counts too."""
        place = asker, self._answers[asker]
        self._answers[asker] += 1
        self.refused.discard(place)
        self._ahead.discard(place)
