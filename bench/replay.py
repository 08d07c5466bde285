"""Replay at size: the command's memory, growth, speed against single submits, and a live turn's wait.

python -m bench.replay [--turns 100000]
"""

import argparse
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.stack import TURNLANE, Stack
from tests.support.waiting import wait_until
from turnlane.sdk import Client

INPUTS = ("我叫李明", "我住在上海", "你还记得我吗？", "今天天气怎么样？", "谢谢，再见。")
SUBMITTERS = 8


def write_conversations(path, turns):
    with path.open("w", encoding="utf-8") as file:
        for number in range(turns // len(INPUTS)):
            messages = []
            for text in INPUTS:
                messages += [
                    {"role": "user", "content": text},
                    {"role": "assistant", "content": "李明，我在听，请继续说。"},
                ]
            file.write(json.dumps({"id": f"c{number}", "messages": messages}, ensure_ascii=False) + "\n")


def replay(stack, client, turns):
    """The whole command's seconds and peak MB, reports included, and the waits of live turns meanwhile."""
    with tempfile.TemporaryDirectory() as folder:
        source, out, report = (Path(folder, name) for name in ("in.jsonl", "out.jsonl", "report.html"))
        write_conversations(source, turns)
        arguments = ["replay", source, "--agent", "rules", "--out", out, "--report", report]
        peak, waits, began = 0, [], time.monotonic()
        command = psutil.Popen([*TURNLANE, *arguments], env=stack.env, stdout=subprocess.DEVNULL)
        while command.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, command.memory_info().rss)
            if time.monotonic() - began > len(waits) / 2:
                turn = client.wait(client.submit(f"live-{turns}-{len(waits)}", "Hello"))
                waits.append((turn.started_at - turn.created_at).total_seconds())
            time.sleep(0.02)
        seconds = time.monotonic() - began
        with out.open("rb") as lines:
            assert (command.returncode, sum(1 for _ in lines)) == (0, turns)
    return seconds, peak / 1e6, waits


def submit_one_by_one(stack, client, turns):
    """Seconds for the same turns at a request each, from several threads that wait for no reply."""

    def submit_conversation(number):
        for text in INPUTS:
            client.submit(f"single-{number}", text)

    began = time.monotonic()
    with ThreadPoolExecutor(SUBMITTERS) as pool:
        list(pool.map(submit_conversation, range(turns // len(INPUTS))))
    wait_until(
        lambda: not stack.sql("SELECT 1 FROM sessions WHERE ready_at IS NOT NULL LIMIT 1"), timeout=3600
    )
    return time.monotonic() - began


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=100_000, help="the large replay; the rest use a tenth")
    small = max(parser.parse_args(argv).turns // 10 // len(INPUTS), 1) * len(INPUTS)
    large = small * 10
    with Stack(concurrency=256) as stack, Client(stack.url, stack.key) as client:
        single_seconds = submit_one_by_one(stack, client, small)
        small_seconds, _, _ = replay(stack, client, small)
        large_seconds, peak, waits = replay(stack, client, large)
    for name, turns, seconds in (
        ("one by one", small, single_seconds),
        ("replay", small, small_seconds),
        ("replay", large, large_seconds),
    ):
        print(f"{name:<11}{turns:>8,} turns {seconds:7.1f} s {turns / seconds:7,.0f} turns/s")
    print(f"peak memory of the command: {peak:.0f} MB (target: under 200)")
    print(f"time for ten times the turns: {large_seconds / small_seconds:.1f}x (linear: 10)")
    print(f"speed against one by one, same turns: {single_seconds / small_seconds:.1f}x (target: 2 or more)")
    print(f"longest wait of {len(waits)} live turns: {max(waits):.3f} s (target: under 1)")


if __name__ == "__main__":
    main()
