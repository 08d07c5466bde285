"""The tools of every agent in the contract suite. Each run leaves a line in ledger.txt."""

import os
import time
from pathlib import Path

FOLDER = Path(__file__).parent
MODEL_URL = os.environ.get("MODEL_URL", "http://127.0.0.1:9/v1")
INSTRUCTIONS = "You work in a shop."


def _note(line):
    with (FOLDER / "ledger.txt").open("a") as ledger:
        print(line, file=ledger)


def refund(order: str) -> str:
    """Pay an order back."""
    _note(f"refund {order}")
    return f"refunded {order}"


def hold(order: str) -> str:
    """Hold an order until it is released."""
    _note(f"hold {order}")
    while not (FOLDER / f"release {order}").exists():
        time.sleep(0.05)
    return f"held {order}"


def wire(order: str) -> str:
    """Wire money. It must never be done twice."""
    return hold(order)


def crash(order: str) -> str:
    """Fail after some of the work."""
    _note(f"crash {order}")
    raise ValueError("the bank is closed")


TOOLS = [refund, hold, wire, crash]
