"""An agent that does what each line of its input says, and fails while a file says that its model is down."""

import time
from pathlib import Path

from turnlane.sdk import RetryLater, TurnContext


def _act(tool, name, turn):
    with Path(f"acts {turn.session_id}").open("a") as acts:
        acts.write(f"{tool} {name}\n")
    return f"{tool} {name} done"


def pay(name: str, turn: TurnContext):
    return _act("pay", name, turn)


def refund(name: str, turn: TurnContext):
    return _act("refund", name, turn)


def close_account(name: str, turn: TurnContext):
    return _act("close_account", name, turn)


def call_colleague(name: str, turn: TurnContext):
    turn.hand_over(name)
    return "Called."


def give_up(turn):
    turn.call_tool("call_colleague", name="too hard")
    raise RetryLater(after=0)


def reply(turn):
    if turn.approval:
        return turn.approval.result or "Not done."
    for line in turn.text.splitlines():
        match line.split(" ", 1):
            case ["human", reason]:
                turn.hand_over(reason)
            case ["hold", _]:
                Path(f"holding {turn.session_id}").touch()
                while not Path(f"go {turn.session_id}").exists() and not turn.cancelled:
                    time.sleep(0.01)
            case ["attach", name]:
                turn.attach(b"data", name, "text/plain")
                return ""
            case ["remind", text]:
                turn.schedule(text, in_seconds=0, key="own")
            case [("pay" | "refund" | "close_account" | "call_colleague") as tool, name]:
                turn.call_tool(tool, name=name)
    if Path(f"broken {turn.session_id}").exists():
        raise ValueError("broken")
    if Path(f"down {turn.session_id}").exists():
        raise RetryLater(after=3600)
    return f"Re: {turn.text}"
