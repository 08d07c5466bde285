"""One upgrade from each earlier release, with every scenario running through it side by side.

A scenario is a public generator function in a file of scenarios/. It takes a `Site`, starts at `Stage.OLD`,
and yields the stage at which it is to go on. What it has stored must read the same after the migration.
"""

import functools
import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.commands import TURNLANE
from tests.support.model_server import ModelServer
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from tests.upgrade import agents
from tests.upgrade.releases import COMMITS, Release
from tests.upgrade.site import Site, Stage

# The first run on a machine installs the old release.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

pytest.register_assert_rewrite("tests.upgrade.scenarios")
SCENARIOS = {
    name: function
    for file in sorted(Path(__file__).with_name("scenarios").glob("*.py"))
    for name, function in vars(import_module(f"tests.upgrade.scenarios.{file.stem}")).items()
    if inspect.isgeneratorfunction(function) and not name.startswith("_")
}
CASES = [
    (version, name)
    for version in COMMITS
    for name, scenario in SCENARIOS.items()
    if version not in getattr(scenario, "not_in", ())
]
ENV = ALLOW_LOOPBACK | {
    "TURNLANE_SIGNING_KEYS": "a-signing-key-that-both-releases-have",
    "TURNLANE_LEASE_SECONDS": 6,
    "TURNLANE_CALLBACK_TIMEOUT_SECONDS": 300,
}
STRUCTURE = """
SELECT version_num FROM alembic_version
UNION ALL SELECT concat(table_name, '.', column_name) FROM information_schema.columns WHERE table_schema = 'turnlane'
UNION ALL SELECT oid::regprocedure::text FROM pg_proc WHERE starts_with(pronamespace::regnamespace::text, 'turnlane')
ORDER BY 1
"""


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
            if stage == Stage.MIGRATED:
                self.site.check_that_everything_reads_as_before()
            if stage == self.resume_at:
                self.resume_at = next(self.steps, None)
            if stage == Stage.NO_WORKER:
                self.site.read_everything()
        except Exception as error:
            self.failure = error


def stop_migrate_start(stack, reach):
    """Returns what it saw on the way."""
    old_web, [old_worker], old_program = stack.web, stack.workers, stack.program
    seen = SimpleNamespace(old_worker=old_worker, structure=stack.sql(STRUCTURE))

    def try_to_migrate():
        return stack.cli("migrate", program=TURNLANE), stack.sql(STRUCTURE)

    reach(Stage.OLD)
    seen.beside_worker = try_to_migrate()
    reach(Stage.LAST_MOMENT)
    old_worker.kill()
    reach(Stage.NO_WORKER)
    seen.beside_web = try_to_migrate()
    old_web.stop()

    stack.program = TURNLANE
    stack.cli("migrate", check=True)
    stack.start_web()
    reach(Stage.MIGRATED)
    (stack.folder / "upgraded").touch()
    stack.start_worker()
    reach(Stage.NEW)
    seen.logs = stack.logs()
    stack.program = old_program
    restarted = stack.start_worker(wait=False)
    # 0.1.0 accepts any newer revision, and then waits in vain for its first heartbeat.
    wait_until(lambda: not restarted.alive or "turnlane.heartbeat" in restarted.log())
    seen.restarted = (
        restarted.exit_code,
        restarted.log(),
        stack.sql("SELECT pid FROM workers WHERE pid = %s", [restarted.pid]),
    )
    return seen


@functools.cache
def upgrade_from(version, postgres):
    release = Release(version)
    with ExitStack() as cleanup:
        model = cleanup.enter_context(ModelServer())
        files = agents.files(release.version, model.url)
        stack = Stack(files=files, env=ENV, concurrency=32, postgres=postgres, program=release.turnlane)
        cleanup.enter_context(stack)
        cleanup.callback(lambda: print(stack.logs()[-20_000:]))
        names = [name for version, name in CASES if version == release.version]
        runs = {name: Run(SCENARIOS[name], Site(release, stack, model, name)) for name in names}
        for run in runs.values():
            cleanup.enter_context(run.site.cleanup)
        pool = cleanup.enter_context(ThreadPoolExecutor(len(runs)))
        seen = stop_migrate_start(
            stack, lambda stage: list(pool.map(lambda run: run.go_on(stage), runs.values()))
        )
    seen.version, seen.runs = version, runs
    return seen


@pytest.fixture(params=COMMITS)
def upgrade(request, postgres):
    return upgrade_from(request.param, postgres)


@pytest.mark.parametrize(("version", "scenario"), CASES)
def test_through_an_upgrade(postgres, version, scenario):
    run = upgrade_from(version, postgres).runs[scenario]
    if run.failure:
        raise run.failure
    assert run.resume_at is None, "It yielded a stage that had already come."


def test_migrate_names_a_live_old_worker_and_changes_nothing(upgrade):
    refused, structure = upgrade.beside_worker
    assert (refused.returncode, structure) == (1, upgrade.structure)
    assert f"with pid {upgrade.old_worker.pid}\n" in refused.stderr


def test_migrate_names_the_connections_of_a_lone_old_web_process_and_changes_nothing(upgrade):
    refused, structure = upgrade.beside_web
    assert (refused.returncode, structure) == (1, upgrade.structure)
    assert '"turnlane" from ' in refused.stderr


def test_the_old_worker_does_not_start_again(upgrade):
    status, log, registered = upgrade.restarted
    assert status == (None if upgrade.version == "0.1.0" else 2), log
    assert (registered, "Worker started" in log) == ([], False)


def test_no_process_logs_an_error_during_an_upgrade(upgrade):
    lines = upgrade.logs.splitlines()
    assert [line for line in lines if '"level": "error"' in line or "Traceback" in line] == []
