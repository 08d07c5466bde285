"""An agent that does what its input says, as a JSON list of steps. Each tool leaves a line in ledger.txt."""

import json
import time
from pathlib import Path

from turnlane.engines.steps.ledger import CutOff
from turnlane.sdk import RetryLater, TurnContext


def refund(order: str, amount: int = 500) -> str:
    with Path("ledger.txt").open("a") as ledger:
        print(order, amount, file=ledger)
    return f"refunded {order}"


def book(order: str) -> str:
    return refund(order, 0).replace("refunded", "booked")


def note(key: str, turn: TurnContext) -> str:
    turn.memory[key] = turn.memory.get(key, 0) + 1
    turn.schedule(f"about {key}", in_seconds=3600)
    return "noted"


def wire(order: str, payee: str = "") -> str:
    """Its outcome is always unknown."""
    raise CutOff("The bank did not answer.")


def pays_much(arguments, turn):
    return "large" in arguments.get("payee", "")


def is_large(arguments, turn):
    return arguments.get("amount", 500) > 100


def reply(turn):
    if decision := turn.approval:
        if decision.reason == "fail" and turn.id == turn.root_id:
            raise ValueError("the model is down")
        return f"{decision.status}: {decision.result or decision.reason}"
    if not turn.text.startswith("["):
        return None if turn.text == "hush" else f"{turn.trigger}: {turn.text}"
    return json.dumps([_do(turn, *step) for step in json.loads(turn.text)])


def _do(turn, action, *given):
    match action:
        case "call":
            return turn.call_tool(given[0], **given[1])
        case "set":
            turn.memory[given[0]] = given[1]
        case "remove":
            del turn.memory[given[0]]
        case "take":
            return turn.memory.pop(given[0])
        case "visit":
            turn.memory["visits"] = turn.memory.get("visits", 0) + 1
            return turn.memory["visits"]
        case "append":
            turn.memory.setdefault(given[0], []).append(given[1])
        case "step":
            return turn.step("some", lambda: [_do(turn, *each) for each in given])
        case "memory":
            return dict(turn.memory)
        case "schedule":
            return turn.schedule(**given[0])
        case "unschedule":
            turn.unschedule(given[0])
        case "gate":
            Path(f"at-{given[0]}").touch()
            while not Path(given[0]).exists() and not turn.cancelled:
                time.sleep(0.01)
        case "retry" if turn.attempt == 1:
            raise RetryLater(after=0)
        case "fail" if turn.id == turn.root_id:
            raise ValueError("on purpose")
    return None
