"""Tools that leave a line for each time that they really run."""

import time
from pathlib import Path

from turnlane.sdk import TurnContext


def _ran(turn, name):
    with Path("calls.log").open("a") as log:
        log.write(f"{turn.session_id} {name}\n")


def lookup(order: str, turn: TurnContext) -> dict:
    _ran(turn, "lookup")
    turn.state["looked_up"] = order
    return {"status": "shipped"}


def pay(order: str, turn: TurnContext) -> str:
    _ran(turn, "pay")
    while order.startswith("gate") and not Path(order).exists():
        time.sleep(0.01)
    return f"paid {order}"


def refund(order: str, turn: TurnContext) -> str:
    _ran(turn, "refund")
    return f"refunded {order}"


def close(order: str) -> str:
    return f"closed {order}"
