"""Turnlane's agents. A turn's metadata sets how long its engine takes."""

import time
from pathlib import Path

from engine import reply_to

FOLDER = Path(__file__).parent


def instant(turn):
    return reply_to(len(turn.history), turn.text)


def instant_with_tool(turn):
    """Each earlier turn has left four messages, where one without tools leaves two."""
    return reply_to(len(turn.history) // 2, turn.call_tool("look_up", order=turn.text[:24]))


def slow(turn):
    time.sleep(turn.metadata["seconds"])
    return instant(turn)


def counted(turn):
    """Records each call, so that a rerun shows whatever the turn's `attempts` says."""
    with (FOLDER / "calls").open("a") as calls:
        calls.write(f"{turn.id}\n")
    return slow(turn)


def stuck_at_first(turn):
    if turn.attempt == 1:
        time.sleep(100)
    return instant(turn)


def computing(turn):
    """Waits for the file that gives the time to stop: busy threads would hold up the start of the rest."""
    while not (FOLDER / "stop-at").exists():
        time.sleep(0.2)
    stop_at = float((FOLDER / "stop-at").read_text())
    while time.time() < stop_at:
        sum(number * number for number in range(1000))
    return instant(turn)


def windowed(turn):
    """The window hides the history's length, so this counts on from the last reply."""
    assert len(turn.history) <= 40
    earlier = int(turn.history[-1]["content"].split()[0]) + 2 if turn.history else 0
    return reply_to(earlier, turn.text)
