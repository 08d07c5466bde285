"""What has been measured so far, and the targets that it is held against."""

import asyncio
import inspect
import operator
import os
import statistics
import sys
import time
import traceback
from contextlib import contextmanager
from typing import NamedTuple

from bench.comparing import Ratio

WORKLOAD_TIMEOUT = 1200
BOUNDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Target(NamedTuple):
    """With `peer`, the limit is on Turnlane's figure divided by the peer's, and the interval must not reach 1."""

    figure: str
    bound: str
    limit: float
    peer: str | None = None

    def measured(self, samples):
        """A number, a Ratio, or None if it was not measured."""
        if not (taken := samples.get(self.peer)):
            return None
        if self.peer:
            return Ratio.of((ours[self.figure], theirs[self.figure]) for ours, theirs in taken)
        # A median would forgive a lost turn in one run of three.
        return (max if self.limit == 0 else statistics.median)(sample[self.figure] for sample in taken)

    def is_met_by(self, value):
        if self.peer:
            return BOUNDS[self.bound](value.value, self.limit) and not value.low < 1 < value.high
        return BOUNDS[self.bound](value, self.limit)


class Results:
    """`samples[workload][None]` has a dict for each repeat, and `samples[workload][peer]` a pair for each round.

    Such a dict maps the names of figures to numbers. It may also have "cpu", which maps processes to
    milliseconds a turn, and "notes", a list of sentences.
    """

    def __init__(self):
        self.samples = {}
        self.failures = []
        self.began = time.monotonic()
        self.load_before = os.getloadavg()[0]

    def take(self, workload, peer, measure, *arguments):
        began = time.monotonic()
        with self.guard(workload, peer or "turnlane"):
            taken = measure(*arguments)
            if inspect.iscoroutine(taken):
                taken = asyncio.run(asyncio.wait_for(taken, WORKLOAD_TIMEOUT))
            self.samples.setdefault(workload, {}).setdefault(peer, []).extend(taken if peer else [taken])
            print(f"{workload}, {peer or 'turnlane'}: took {time.monotonic() - began:.0f} s", file=sys.stderr)

    @contextmanager
    def guard(self, what, system):
        """One failure must not cost the other results."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            reason = str(error).partition("\n")[0][:300]
            self.failures.append(f"{what}, {system}: `{type(error).__name__}: {reason}`")
