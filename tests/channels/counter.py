"""An agent that does what the lines of its input say. Tests copy this file beside a stack's turnlane.toml."""

import hashlib
import json
import time
from pathlib import Path

from turnlane.sdk import RetryLater, TurnContext


def refund(order: str, turn: TurnContext):
    with Path(f"refunds {turn.session_id}").open("a") as refunds:
        refunds.write(f"{order}\n")
    return f"Refunded {order}."


def invoice(turn: TurnContext):
    turn.attach(b"%PDF" + bytes(range(256)) * 100, "invoice.pdf", "application/pdf")
    return "Attached."


def seen(messages):
    """Each part that is not text, with a hash in place of its data."""
    parts = (part for each in messages if isinstance(each["content"], list) for part in each["content"])
    return [
        hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()
        for part in parts
        if "text" not in part
    ]


def reply(turn):
    if turn.approval:
        return turn.approval.result or "Not done."
    for line in turn.text.splitlines():
        match line.split(" wrote: ")[-1].split(" ", 1):
            case ["echo", text]:
                return json.loads(text)
            case ["hold", _]:
                while not Path(f"go {turn.session_id}").exists() and not turn.cancelled:
                    time.sleep(0.01)
            case ["remind", text]:
                turn.schedule(text, in_seconds=0)
            case ["refund", order]:
                turn.call_tool("refund", order=order)
            case ["invoice", _]:
                turn.call_tool("invoice")
            case ["human", reason]:
                turn.hand_over(reason)
            case ["remember", text]:
                turn.memory["note"] = text
            case ["recall", _]:
                return turn.memory.get("note", "Nothing.")
            case ["history", _]:
                return " ".join(seen(turn.history)) or "None."
            case ["fall", _]:
                raise RetryLater(after=0)
    if Path(f"broken {turn.session_id}").exists():
        raise ValueError("broken")
    return " ".join(["Re:", turn.text, *seen(turn.input)])


def stand_by(turn):
    return " ".join(["Standing by.", *seen(turn.input)])
