"""From an arm's sums to estimates with intervals, and from two arms to what can be said of them."""

import math
from typing import Any

from turnlane.features.rollouts.types import Arm, Estimate

MEASURES = ("failure_rate", "latency_seconds", "cost_per_turn", "down_rate")
# With fewer turns or ratings in either arm, nothing is said.
ENOUGH = 30
_NOTHING = Estimate(value=None, low=None, high=None, count=0)


def as_arm(name: str, agent: str, sums: Any | None) -> Arm:
    if sums is None:
        nothing: dict[str, Any] = dict.fromkeys(MEASURES, _NOTHING)
        return Arm(name=name, agent=agent, turns=0, failed=0, up=0, down=0, **nothing)
    return Arm(
        name=name,
        agent=agent,
        turns=sums.turns,
        failed=sums.failed,
        up=sums.up,
        down=sums.down,
        failure_rate=_share(sums.failed, sums.turns, sums.failure_interval),
        latency_seconds=_mean(sums.seconds, sums.seconds_squared, sums.turns),
        cost_per_turn=_mean(sums.cost, sums.cost_squared, sums.priced),
        down_rate=_share(sums.down, sums.up + sums.down, sums.down_interval),
    )


def compare(control: Estimate, candidate: Estimate) -> str:
    """Say how the candidate does against the control in one measure.

    Less is better in every measure. Intervals that overlap are no clear difference.
    """
    if min(control.count, candidate.count) < ENOUGH:
        return "too_few_to_tell"
    if _is_below(candidate, control):
        return "better"
    return "worse" if _is_below(control, candidate) else "no_clear_difference"


def _is_below(first: Estimate, second: Estimate) -> bool:
    high, low = first.high or 0, second.low or 0
    return high < low and not math.isclose(high, low, rel_tol=1e-6)


def _share(hits: int, count: int, interval: list[float]) -> Estimate:
    return Estimate(value=hits / count, low=interval[0], high=interval[1], count=count) if count else _NOTHING


def _mean(total: float, squares: float, count: int) -> Estimate:
    if count < 2:
        return Estimate(value=total if count else None, low=None, high=None, count=count)
    mean, freedom = total / count, count - 1
    # The first terms of Student's t, which widens the interval of few turns.
    t = 1.96 + 2.37 / freedom + 2.82 / freedom**2 + 5.55 / freedom**3
    margin = t * math.sqrt(max(squares - total * mean, 0) / freedom / count)
    return Estimate(value=mean, low=max(mean - margin, 0), high=mean + margin, count=count)
