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

WORKLOAD_TIMEOUT = 600
BOUNDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Target(NamedTuple):
    """With `peer`, the limit is on Turnlane's median divided by the peer's."""

    figure: str
    bound: str
    limit: float
    peer: str | None = None

    def measured(self, samples):
        """None if a side of it was not measured."""
        medians = [
            statistics.median(sample[self.figure] for sample in samples[system])
            for system in ("turnlane", self.peer)
            if system in samples
        ]
        if len(medians) < (2 if self.peer else 1):
            return None
        if self.limit == 0:
            # A median would forgive a lost turn in one run of three.
            return max(sample[self.figure] for sample in samples["turnlane"])
        return medians[0] / medians[1] if self.peer else medians[0]

    def is_met_by(self, value):
        return BOUNDS[self.bound](value, self.limit)


class Results:
    """`samples[workload][system]` has a dict for each repeat.

    Such a dict maps the names of figures to numbers. It may also have "cpu", which maps processes to
    milliseconds a turn, and "notes", a list of sentences.
    """

    def __init__(self):
        self.samples = {}
        self.failures = []
        self.began = time.monotonic()
        self.load_before = os.getloadavg()[0]

    def take(self, workload, system, measure, *arguments):
        began = time.monotonic()
        with self.guard(workload, system):
            sample = measure(*arguments)
            if inspect.iscoroutine(sample):
                sample = asyncio.run(asyncio.wait_for(sample, WORKLOAD_TIMEOUT))
            self.samples.setdefault(workload, {}).setdefault(system, []).append(sample)
            figure, value = next(iter(sample.items()))
            seconds = time.monotonic() - began
            print(f"{workload}, {system}: {figure} = {value:.4g} (took {seconds:.0f} s)", file=sys.stderr)

    @contextmanager
    def guard(self, what, system):
        """One failure must not cost the other results."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            reason = str(error).partition("\n")[0][:300]
            self.failures.append(f"{what}, {system}: `{type(error).__name__}: {reason}`")
