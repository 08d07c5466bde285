"""An agent that uses every feature that stores something. Its message is the name of what to do."""

import time
from pathlib import Path

FOLDER = Path(__file__).parent


def refund(order: str) -> str:
    with (FOLDER / "refunds.txt").open("a") as ledger:
        print(order, file=ledger)
    while order.startswith("slow") and not (FOLDER / order).exists():
        time.sleep(0.05)
    return f"refunded {order}"


def pay(order: str) -> str:
    return refund(order)


def is_large(arguments, turn):
    return arguments["order"].startswith("large")


def reply(turn):
    verb, _, rest = turn.text.partition(" ")
    turn.state["turns"] = turn.state.get("turns", 0) + 1
    if turn.approval:
        return turn.approval.result or "Denied."
    if turn.task:
        return f"Found: {turn.task.output_text}"
    match verb:
        case "refund":
            return turn.call_tool("refund", order=rest)
        case "confirm":
            turn.call_tool("pay", order=rest)
        case "stumble":
            turn.call_tool("refund", order=rest)
            raise ValueError("after a call")
        case "remember":
            turn.memory["note"] = rest
        case "remind":
            turn.schedule(rest, in_seconds=3600, key="later")
        case "attach":
            turn.attach(rest.encode(), "note.txt", "text/plain")
        case "delegate":
            turn.delegate("trusted-helper", rest)
        case "person":
            turn.hand_over(rest)
        case "fail":
            raise ValueError(rest)
    return f"{len(turn.history)} before {turn.text}"
