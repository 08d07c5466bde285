import signal
import subprocess

import psutil

from tests.support.stack import TURNLANE, answers_ready, clean_environment
from turnlane.cli.embedded.child import Child
from turnlane.client.running import find_server
from turnlane.config.settings import Settings
from turnlane.sdk import Client


class Project:
    """A user's folder, and the commands they run in it."""

    def __init__(self, folder):
        self.folder = folder
        self.settings = Settings(data_dir=folder / ".turnlane")
        self.started = []

    def up(self, *args, wait=True, **env):
        command = [*TURNLANE, "up", "--port", "0", "--concurrency", "4", *args]
        log = self.folder / f"up-{len(self.started)}.log"
        up = Child("up", command, log, signal.SIGINT, cwd=self.folder, env=clean_environment() | env)
        self.started.append(up)
        if wait:
            up.wait_until(lambda: "curl" in up.log())
        return up

    def run(self, *args, input="", **env):
        options = {"cwd": self.folder, "env": clean_environment() | env, "capture_output": True, "text": True}
        return subprocess.run([*TURNLANE, *args], input=input, timeout=120, **options)

    def say(self, text, session="alice"):
        with Client(*find_server(self.settings)) as client:
            return client.chat(session, text, timeout=90)

    def is_ready(self):
        return answers_ready(find_server(self.settings)[0])

    def processes(self):
        """Those still alive that work in this folder, whoever their parent is now."""
        found = psutil.process_iter(["cwd", "status"])
        inside = [p for p in found if (p.info["cwd"] or "").startswith(str(self.folder))]
        return [p for p in inside if p.info["status"] != psutil.STATUS_ZOMBIE]


def child_of(up, word):
    children = psutil.Process(up.pid).children()
    return next(child for child in children if word == child.name() or word in child.cmdline())
