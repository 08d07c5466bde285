"""One upgrade from each earlier release, with every scenario running through it side by side.

A scenario is a public generator function in a file of scenarios/. It takes a `Site`, starts at `Stage.OLD`,
and yields the stage at which it is to go on.
"""

import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer
from tests.upgrade.releases import COMMITS, Release
from tests.upgrade.rollout import Rollout, Stage
from tests.upgrade.site import Site

# The first run on a machine installs the old release.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SCENARIOS = {
    name: function
    for file in sorted(Path(__file__).with_name("scenarios").glob("*.py"))
    for name, function in vars(import_module(f"tests.upgrade.scenarios.{file.stem}")).items()
    if inspect.isgeneratorfunction(function) and not name.startswith("_")
}


class Run:
    """One scenario's progress. Its failure is kept for its own test, and stops no other."""

    def __init__(self, scenario, site):
        self.site = site
        self.steps = scenario(site)
        self.resume_at = Stage.OLD
        self.failure = None

    def go_on(self, stage):
        if self.failure:
            return
        try:
            self.site.check_remembered()
            if stage == self.resume_at:
                self.site.forget()
                self.resume_at = next(self.steps, None)
        except Exception as error:
            self.failure = error


@pytest.fixture(scope="module", params=COMMITS)
def upgrade(request, postgres):
    """The runs by their names, and what the processes logged."""
    with (
        ModelServer() as model,
        Rollout(Release(request.param), postgres, model) as rollout,
        ExitStack() as cleanup,
        ThreadPoolExecutor(len(SCENARIOS)) as pool,
    ):
        cleanup.callback(lambda: print(rollout.stack.logs()[-20_000:]))
        runs = {name: Run(scenario, Site(rollout, name)) for name, scenario in SCENARIOS.items()}
        for run in runs.values():
            cleanup.enter_context(run.site.cleanup)
        for stage in Stage:
            rollout.advance(stage)
            list(pool.map(Run.go_on, runs.values(), [stage] * len(runs)))
        return runs, rollout.stack.logs()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_through_an_upgrade(upgrade, scenario):
    run = upgrade[0][scenario]
    if run.failure:
        raise run.failure
    assert run.resume_at is None, "It yielded a stage that had already come."


def test_no_process_logs_an_error_during_an_upgrade(upgrade):
    assert [
        line for line in upgrade[1].splitlines() if '"level": "error"' in line or "Traceback" in line
    ] == []
