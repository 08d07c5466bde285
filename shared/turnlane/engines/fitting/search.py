"""Finds the least that must be left out of a refused prompt, using only whether each trial is accepted."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import chain

from turnlane.engines.prompt.concessions import Concession, Concessions

# How many separate refused things of one kind are picked out. Any more go with all that is older than them.
MAX_CULPRITS = 3
SHORT_CHARACTERS = 100

Accepts = Callable[[Concessions], bool]


def least(groups: Sequence[Sequence[Concession]], accepts: Accepts) -> Concessions:
    """Find a small set of concessions with which the prompt is accepted.

    It is known to be accepted with all of `groups`, and refused with none. The group whose loss matters least comes
    first, and within a group the oldest item.

    `accepts` may say no without asking, when it has asked enough. The result is then larger, but still works.
    """

    def first(count: int) -> Concessions:
        return frozenset(chain(*groups[:count]))

    needed = _fewest(len(groups), lambda count: accepts(first(count)))
    kept: Concessions = frozenset()
    for index in reversed(range(needed)):
        others = kept | first(index)
        if index == needed - 1 or not accepts(others):
            kept |= _within(groups[index], others, accepts)
            if not index or accepts(kept):
                break
    return _with_longer_texts(kept, accepts)


def _fewest(most: int, works: Callable[[int], bool]) -> int:
    """Find by bisection the smallest count that works, given that `most` does and 0 does not."""
    return 1 + bisect_left(range(1, most), True, key=works)


def _within(group: Sequence[Concession], others: Concessions, accepts: Accepts) -> Concessions:
    """Find which concessions of one group are needed besides `others`."""
    culprits: Concessions = frozenset()
    count = len(group)
    for _ in range(MAX_CULPRITS):
        given = others | culprits
        count = _fewest(count, lambda n: accepts(given.union(group[:n])))  # noqa: B023
        suspect = group[count - 1]
        # In a note, a value also goes when its key does, so this trial would show nothing.
        if suspect.kind != "noted" and accepts(given.union(group) - {suspect}):
            # The prompt is simply too long. Leave room to grow, or every turn would have to search again.
            count += 0 if suspect.kind == "attachment" else (len(group) - count) // 2
            break
        culprits, count = culprits | {suspect}, count - 1
        if not count or accepts(others | culprits):
            return culprits
    if group[0].kind == "exchange":
        return culprits | {Concession("start", number=group[count - 1].end)}
    # Leaving out a short text saves nothing.
    sizeable = culprits.union(each for each in group[:count] if not 0 < each.end < SHORT_CHARACTERS)
    return sizeable if accepts(others | sizeable) else culprits.union(group[:count])


def _with_longer_texts(kept: Concessions, accepts: Accepts) -> Concessions:
    """Give the texts that were cut as much of their length back as is accepted: a half, a quarter, and so on."""
    cut = {each for each in kept if each.kind in ("text", "result") and each.number}

    def halved(times: int) -> Concessions:
        return kept - cut | {each._replace(number=max(each.end >> times, each.number)) for each in cut}

    most = max(((each.end // each.number).bit_length() for each in cut), default=1)
    return halved(_fewest(most, lambda times: accepts(halved(times))))
