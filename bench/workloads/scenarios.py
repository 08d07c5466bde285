"""1,000 five-turn scenarios on an instant agent, against a replay of as many turns, and ten times the scenarios."""

import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bench.replay import INPUTS, write_conversations
from bench.results import Target
from tests.support.stack import TURNLANE, Stack

TARGETS = [
    Target("time / replay's", "under", 1.5),
    Target("command's memory for ten times the scenarios", "under", 1.2),
    Target("server's memory for ten times the scenarios", "under", 1.2),
]
ROUNDS = 3


def write_scenarios(path, count):
    turns = "".join(
        f"  - user: {text}\n    expect: {{matches: '.', never_says: [sorry], never_calls: [refund]}}\n"
        for text in INPUTS
    )
    path.write_text("---\n".join(f"name: s{number}\nturns:\n{turns}" for number in range(count)), "utf-8")


def run(stack, *arguments):
    """The whole command's seconds, its peak memory, and that of the web process and the worker together."""
    servers = [psutil.Process(child.pid) for child in (stack.web, *stack.workers)]
    servers += [child for server in servers for child in server.children()]
    own, theirs, began = 0, 0, time.monotonic()
    command = psutil.Popen(
        [*TURNLANE, *arguments, "--agent", "rules"],
        env=stack.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while command.poll() is None:
        with suppress(psutil.Error):
            own = max(own, command.memory_info().rss)
            theirs = max(theirs, sum(server.memory_info().rss for server in servers))
        time.sleep(0.05)
    assert command.returncode == 0, arguments
    return time.monotonic() - began, own, theirs


def measure(quick):
    count, rounds = (20, 1) if quick else (1000, ROUNDS)
    with tempfile.TemporaryDirectory() as folder, Stack(concurrency=256) as stack:
        chats, few, many = (Path(folder, name) for name in ("chats.jsonl", "few.yaml", "many.yaml"))
        write_conversations(chats, count * len(INPUTS))
        write_scenarios(few, count)
        write_scenarios(many, count * 10)
        report = "--report", Path(folder, "report.html")
        junit = "--junit", Path(folder, "junit.xml")
        pairs = [
            (run(stack, "replay", chats, *report), run(stack, "test", few, *report, *junit))
            for _ in range(rounds)
        ]
        large = run(stack, "test", many, *report, *junit)
    replayed, tested = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    small = pairs[-1][1]
    return {
        "time / replay's": tested / replayed,
        "time for ten times the scenarios": large[0] / tested,
        "command's memory for ten times the scenarios": large[1] / small[1],
        "server's memory for ten times the scenarios": large[2] / small[2],
        "notes": [
            f"{count:,} scenarios: {tested:.1f} s and {small[1] / 1e6:.0f} MB. The replay: {replayed:.1f} s."
        ],
    }
