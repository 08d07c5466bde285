"""An agent that does what its input lists, as JSON: [[action, argument, ...], ...]. A task's input is the same."""

import json
import time
from pathlib import Path

from turnlane.sdk import RetryLater, TurnContext

FOLDER = Path(__file__).parent


def pay(order: str, turn: TurnContext) -> str:
    with (FOLDER / f"paid {order}").open("a") as file:
        print(turn.session_id, file=file)
    return f"paid {order}"


def reply(turn):
    if task := turn.task:
        return f"{task.status}: {task.output_text or (task.error or {}).get('code')}"
    if turn.approval:
        return turn.approval.result or turn.approval.status
    if turn.trigger != "message":
        return f"woke for {turn.text}"
    return " ".join(str(_do(turn, *action)) for action in json.loads(turn.text.splitlines()[-1]))


def give_up(turn):
    reply(turn)
    raise RetryLater(after=0)


def _do(turn, action, *given):
    match action:
        case "delegate":
            return turn.delegate(given[1] if given[1:] else "crew-hand", json.dumps(given[0]))
        case "wait":
            (FOLDER / f"waiting {given[0]}").touch()
            while not ((FOLDER / given[0]).exists() or turn.cancelled):
                time.sleep(0.02)
            return "waited"
        case "rest":
            while not (FOLDER / given[0]).exists():
                time.sleep(1)
            return "rested"
        case "pay":
            return turn.call_tool("pay", order=given[0])
        case "fail":
            raise ValueError("no")
        case "need":
            return (FOLDER / given[0]).read_text()
        case "schedule":
            return turn.schedule("the clock", in_seconds=given[0], key="k")
        case "hand_over":
            return turn.hand_over("help") or "handed over"
        case "about":
            return json.dumps([turn.tenant, turn.scope, turn.metadata, turn.secrets.get("bank", "")[::-1]])
    return given[0]
