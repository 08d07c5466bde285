"""An agent whose refund stops at the point that its session's id names, until a file lets it go on."""

import asyncio
import time
from pathlib import Path

from turnlane.sdk import RetryLater, TurnContext


def stop_at(point, turn):
    if turn.session_id.startswith(point) and not Path(f"reached {turn.session_id}").exists():
        Path(f"reached {turn.session_id}").touch()
        while not Path(f"go {turn.session_id}").exists():
            time.sleep(0.02)


def is_large(arguments, turn):
    stop_at("deciding", turn)
    return True


async def refund(order: str, turn: TurnContext) -> str:
    await asyncio.to_thread(stop_at, "started", turn)
    with Path(f"paid {turn.session_id}").open("a") as ledger:
        print(order, file=ledger)
    await asyncio.to_thread(stop_at, "paid", turn)
    turn.state["refunds"] = turn.state.get("refunds", 0) + 1
    turn.memory[turn.session_id] = order
    turn.schedule("Ask whether the money came.", in_seconds=3600)
    Path(f"ending {turn.session_id} {turn.attempt}").touch()
    return "receipt R-55"


def mail(order: str, turn: TurnContext) -> str:
    def count():
        turn.state["refunds"] = turn.state.get("refunds", 0) + 1

    turn.step("print", count)
    stop_at("paid", turn)
    turn.step("post", count)
    return "posted"


def charge(turn: TurnContext) -> str:
    with Path(f"paid {turn.session_id}").open("a") as ledger:
        print(turn.idempotency_key, file=ledger)
    stop_at("paid", turn)
    return "charged"


def find_nothing(arguments, turn):
    return None


def never(arguments, turn):
    return False


def sorry(turn):
    return "Sorry."


def wire(turn: TurnContext) -> str:
    return charge(turn)


def look_up(number: int) -> str:
    return "".join(str(hash((number, place))) for place in range(50))


def reply(turn):
    if turn.approval:
        stop_at("saved", turn)
        return turn.approval.result or turn.approval.status
    word, _, rest = turn.text.partition(" ")
    if word == "refund":
        stop_at("requested", turn)
        result = turn.call_tool("refund", order=rest)
        stop_at("held", turn)
        return result
    if word == "mail":
        return turn.call_tool("mail", order=rest)
    if word in ("charge", "wire"):
        return turn.call_tool(word)
    if word == "stumble" and turn.call_tool("refund", order="B2") and turn.attempt == 1:
        while not Path(rest).exists():
            time.sleep(0.02)
        raise RetryLater(after=0)
    if word == "linger":
        turn.call_tool("refund", order="B2")
        while not turn.cancelled:
            time.sleep(0.02)
    if word == "count":
        turn.state["refunds"] = turn.state.get("refunds", 0) + 1
        Path(f"counted {turn.session_id}").touch()
        while rest and not Path(rest).exists():
            time.sleep(0.02)
    elif word == "remind":
        turn.schedule("Post the parcel.", in_seconds=3600)
    elif word == "read":
        for number in range(int(rest)):
            turn.call_tool("look_up", number=number)
    return " ".join(str(message["content"]) for message in turn.messages)
