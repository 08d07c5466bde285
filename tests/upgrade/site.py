"""What a scenario is given: its own part of the installation that is being upgraded."""

import enum
import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.support.additions import without_additions
from tests.support.api import Api, ok, path
from tests.support.receiver import Receiver

_PROGRAMS = Path(__file__).with_name("programs")


class Stage(enum.Enum):
    OLD = enum.auto()  # An old web process and an old worker.
    LAST_MOMENT = enum.auto()  # The worker is killed straight after this.
    NO_WORKER = enum.auto()  # Only the old web process is left.
    MIGRATED = enum.auto()  # Only a new web process.
    NEW = enum.auto()  # A new worker has joined it, and the gate "upgraded" is open.


def not_in(*versions):
    """Marks a scenario whose feature these releases lack."""

    def mark(scenario):
        scenario.not_in = versions
        return scenario

    return mark


class Site:
    """Its clients work in a scope that is named after the scenario. `cleanup` is closed at the end."""

    def __init__(self, release, stack, model, scope):
        self.release = release
        self.stack = stack
        self.model = model
        self.scope = scope
        self.cleanup = ExitStack()
        self._apis = {}
        self._watched = []
        self._answers = []
        self.api = self.connect()

    def connect(self, key=None, scope=None):
        owner = key, scope or self.scope
        if owner not in self._apis:
            http = self.cleanup.enter_context(self.stack.client(key, Turnlane_Scope=owner[1]))
            self._apis[owner] = Api(self.stack, http)
        return self._apis[owner]

    def receiver(self):
        return self.cleanup.enter_context(Receiver())

    def cli(self, *args):
        return self.stack.cli(*args, check=True).stdout.strip()

    def watch(self, *paths):
        """These GETs must also answer after the migration as they did before it."""
        self._watched += paths

    def read_everything(self):
        lists, parts = ["/v1/sessions", "/v1/deliveries"], ["", "/messages", "/turns"]
        if self.release.version != "0.1.0":
            lists, parts = [*lists, "/v1/approvals", "/v1/memory"], [*parts, "/schedules"]
        for api in self._apis.values():
            sessions = [session["id"] for session in ok(api.http.get("/v1/sessions"))["data"]]
            paths = [*lists, *(path(session, part) for session in sessions for part in parts)]
            paths += self._watched if api is self.api else []
            self._answers += [(api, each, _read(api, each)) for each in paths]

    def check_that_everything_reads_as_before(self):
        for api, each, then in self._answers:
            now = without_additions(_read(api, each), then)
            assert now == then, (
                f"{each} has changed from\n{json.dumps(then, sort_keys=True)} to\n{json.dumps(now, sort_keys=True)}"
            )

    def run_with_old_sdk(self, program, *args):
        """Run a file of programs/ in the old release's environment. Returns the JSON that it prints."""
        done = subprocess.run(
            [*self.release.python, _PROGRAMS / program, *map(str, args)],
            env=self.stack.env,
            cwd=self.stack.folder,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def _read(api, url):
    # What a turn waits for changes with the clock.
    text = api.http.get(url).raise_for_status().text
    return json.loads(text, object_hook=lambda fields: fields | {"waiting_for": None})
