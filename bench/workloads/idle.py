"""The CPU of everything that `turnlane up` runs, with nothing to do after one turn."""

import time

import psutil

from bench.load import expect
from bench.meters import cpu_seconds, resident_mb
from bench.results import Target
from bench.systems.peer import Peer
from tests.support.stack import TURNLANE, answers_ready, clean_environment
from turnlane.sdk import Client

KEY = "tl_" + "0123456789abcdef" * 3
TARGETS = [Target("% of a core", "under", 1.5)]


def role(process):
    words = [process.name(), *process.cmdline()]
    return next((name for name in ("web", "worker", "postgres", "redis-server") if name in words), None)


def measure(quick):
    settle, seconds = (0, 1) if quick else (2, 15)
    with Peer() as runner:
        runner.env = clean_environment() | {"TURNLANE_OPERATOR_KEY": KEY}
        up = runner.run("up", *TURNLANE, "up", "--port", runner.port)
        runner.callback(up.stop)
        url = f"http://127.0.0.1:{runner.port}"
        up.wait_until(lambda: answers_ready(url))
        with Client(url, KEY) as client:
            expect(client.chat("idle", "我叫李明"), "你好 李明！我已记住你。")
        time.sleep(settle)

        children = [child for child in psutil.Process(up.pid).children() if role(child)]
        parts = {"% of a core": up.pid} | {f"of which {role(child)}": child.pid for child in children}
        before = {name: cpu_seconds([pid]) for name, pid in parts.items()}
        time.sleep(seconds)
        used = {name: 100 * (cpu_seconds([pid]) - before[name]) / seconds for name, pid in parts.items()}
        return used | {"MB": resident_mb([up.pid])}
