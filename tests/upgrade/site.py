"""What a scenario is given: its own part of the installation that is being upgraded."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.support.additions import without_additions
from tests.support.api import Api, ok
from tests.support.receiver import Receiver

_PROGRAMS = Path(__file__).with_name("programs")


class Site:
    """Its clients work in a scope that is named after the scenario. `cleanup` is closed at the end."""

    def __init__(self, rollout, scope):
        self.rollout = rollout
        self.stack = rollout.stack
        self.model = rollout.model
        self.scope = scope
        self.cleanup = ExitStack()
        self._apis = {}
        self._remembered = []

    @property
    def api(self):
        """On the newest web process in service."""
        return self.connect()

    @property
    def apis(self):
        """One for each web process in service, oldest first."""
        return [self.connect(url=url) for url in self.rollout.urls]

    def connect(self, key=None, scope=None, url=None):
        place = key, scope, url = key, scope or self.scope, url or self.rollout.urls[-1]
        if place not in self._apis:
            http = self.cleanup.enter_context(self.stack.client(key, url, Turnlane_Scope=scope))
            self._apis[place] = Api(self.stack, http)
        return self._apis[place]

    def receiver(self, secret=None):
        return self.cleanup.enter_context(Receiver(secret))

    def remember(self, *paths, key=None, scope=None):
        """Until the scenario next runs, every web process must go on answering these GETs as now."""
        http = self.connect(key, scope).http
        self._remembered += [(key, scope, path, ok(http.get(path))) for path in paths]

    def check_remembered(self):
        for url in self.rollout.urls:
            for key, scope, path, then in self._remembered:
                now = ok(self.connect(key, scope, url).http.get(path))
                assert without_additions(now, then) == then, (
                    f"{path} has changed at {self.rollout.stage.name}"
                )

    def forget(self):
        self._remembered.clear()

    def run_with_old_sdk(self, program, *args):
        """Run a file of programs/ in the old release's environment. Returns the JSON that it prints."""
        done = subprocess.run(
            [*self.rollout.release.python, _PROGRAMS / program, *map(str, args)],
            env=self.stack.env,
            cwd=self.stack.folder,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
