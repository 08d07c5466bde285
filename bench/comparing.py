"""Turnlane against one peer. Both stay up and take turns, so a machine whose speed drifts slows both alike."""

import math
import statistics
from typing import NamedTuple

ROUNDS = 20


class Ratio(NamedTuple):
    """The geometric mean of the rounds' ratios, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, pairs):
        logs = [math.log(ours / theirs) for ours, theirs in pairs]
        mean, count = statistics.fmean(logs), len(logs)
        margin = _student(count - 1) * statistics.stdev(logs) / math.sqrt(count) if count > 1 else math.inf
        return cls(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def _student(freedom):
    """The 97.5th percentile of Student's t, by its series. It is right to 1% from five rounds up."""
    z = statistics.NormalDist().inv_cdf(0.975)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def in_turn(pair, number):
    """The places of the pair. Each goes first in every other round."""
    return list(enumerate(pair))[:: -1 if number % 2 else 1]


async def alternate(workload, pair, rounds, quick):
    """A pair of samples for each round, after one round to warm up."""
    if hasattr(workload, "measure_pair"):
        return await workload.measure_pair(pair, rounds, quick)
    taken = [[None, None] for _ in range(rounds + 1)]
    for number, samples in enumerate(taken):
        for place, system in in_turn(pair, number):
            samples[place] = await workload.measure(system, quick)
    return taken[1:]
