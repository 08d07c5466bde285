"""One session of 1,000 turns, in which the engine is given the whole history each time."""

from contextlib import closing

from bench.comparing import in_turn
from bench.load import Conversation, one_session
from bench.results import Target

PEERS = ("restate", "baseline")
TARGETS = [Target("turns/s", "at least", 2, "restate")]
_SLICE = 10


async def measure_pair(pair, rounds, quick):
    """The systems alternate every ten turns. The slices are dealt to the rounds, so each has early and late ones."""
    trips = [([], []) for _ in range(rounds)]
    conversations = [Conversation(system) for system in pair]
    with closing(pair[0].connect()) as ours, closing(pair[1].connect()) as theirs:
        for system in pair:
            await one_session(system, _SLICE)
        for number in range(max(2 if quick else 1000 // _SLICE, rounds)):
            for place, connection in in_turn((ours, theirs), number):
                for _ in range(_SLICE):
                    trips[number % rounds][place].append(await conversations[place].say(connection))
    return [[{"turns/s": len(side) / sum(side)} for side in sides] for sides in trips]
