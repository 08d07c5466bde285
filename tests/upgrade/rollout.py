"""A rolling upgrade from an earlier release to this checkout, a stage at a time."""

import enum

from tests.support.commands import TURNLANE
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.stack import Stack
from tests.upgrade import agents

_ENV = ALLOW_LOOPBACK | {
    "TURNLANE_SIGNING_KEYS": "a-signing-key-that-both-releases-have",
    "TURNLANE_LEASE_SECONDS": 4,
    "TURNLANE_DRAIN_SECONDS": 2,
    "TURNLANE_CALLBACK_TIMEOUT_SECONDS": 300,
}


class Stage(enum.IntEnum):
    OLD = 1  # One old web process and one old worker.
    BEFORE_CRASH = 2  # The last moment of that worker, which is then killed.
    BEFORE_MIGRATE = 3  # A second old worker has taken its place.
    MIGRATED = 4  # The old processes run on the new schema.
    MIXED = 5  # A new web process and a new worker have joined them.
    NEW = 6  # The old processes have been stopped.


class Rollout:
    """A context manager. `urls` are those of the web processes in service, oldest first."""

    def __init__(self, release, postgres, model):
        self.release = release
        self.model = model
        self.stage = Stage.OLD
        self.stack = Stack(
            files=agents.files(model.url), env=_ENV, postgres=postgres, program=release.turnlane
        )

    def __enter__(self):
        self.stack.__enter__()
        self.old_web, self.old_worker = self.stack.web, self.stack.workers[0]
        self.new_web = self.new_worker = None
        self.urls = [self.old_web.url]
        return self

    def __exit__(self, *_):
        self.stack.__exit__()

    def advance(self, stage):
        match stage:
            case Stage.BEFORE_MIGRATE:
                self.old_worker.kill()
                self.old_worker = self._start_worker("second_old_worker.toml")
            case Stage.MIGRATED:
                self.stack.cli("migrate", program=TURNLANE, check=True)
            case Stage.MIXED:
                self.stack.program = TURNLANE
                self.new_worker = self._start_worker("new_worker.toml")
                self.new_web = self.stack.start_web()
                self.urls = [self.old_web.url, self.new_web.url]
            case Stage.NEW:
                self.urls = [self.new_web.url]
                self.stack.env["TURNLANE_URL"] = self.new_web.url
                for process in (self.old_worker, self.old_web):
                    assert process.alive, process.failure("did not last through the upgrade")
                    process.stop()
                    assert process.exit_code == 0, process.failure("did not stop cleanly")
        self.stage = stage

    def _start_worker(self, config):
        return self.stack.start_worker(env={"TURNLANE_CONFIG": self.stack.folder / config})
