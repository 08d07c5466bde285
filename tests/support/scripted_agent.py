"""An agent that does what its input says. Tests copy this file beside a stack's turnlane.toml.

The input is steps joined by ";". Unless a step said something, the reply is "N: INPUT", where N counts
the messages it saw before. A step ending in "@2" is taken on attempt 2 only.
"""

import os
import signal
import time
from pathlib import Path

from turnlane.sdk import RetryLater


def reply(turn):
    with Path("runs.log").open("a") as runs:
        runs.write(f"{turn.id} {os.getpid()}\n")
    turn.state["turns"] = turn.state.get("turns", 0) + 1
    said = False
    for step in turn.text.replace("\n", ";").split(";"):
        step, _, attempt = step.partition("@")
        if attempt.isdigit() and int(attempt) != turn.attempt:
            continue
        match step.split(" ", 1):
            case ["say", text]:
                said = True
                yield text
            case ["gate", name]:
                while not Path(name).exists() and not turn.cancelled:
                    time.sleep(0.01)
            case ["step", name]:
                turn.step(name, lambda: None)
            case ["raise", text]:
                raise ValueError(text)
            case ["retry", seconds]:
                raise RetryLater(after=float(seconds))
            case ["hang"]:
                time.sleep(3600)
            case ["crash"]:
                os.kill(os.getpid(), signal.SIGKILL)
            case ["compute", name]:
                while not Path(name).exists():
                    for _ in range(200_000):
                        pass
            case ["spoil"]:
                yield "nul\x00 surrogate\ud800"
                said = True
    if not said:
        yield f"{len(turn.history)}: {turn.text}"
