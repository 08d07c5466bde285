"""Replies with a fingerprint of the history it saw and the number of its attempt. Some turns call tools."""

import random
import time
import zlib
from pathlib import Path

from turnlane.sdk import RetryLater, TurnContext


def fingerprint(texts):
    return f"{len(texts)}-{zlib.crc32(' '.join(texts).encode()):x}"


def _note(what, turn):
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{what} {turn.text} {turn.attempt}\n")


def pay(order: str, turn: TurnContext):
    _note("pay", turn)
    time.sleep(random.choices([0, 0.3], [80, 20])[0])
    turn.state["paid"] = turn.state.get("paid", 0) + 1
    return "paid"


def wire(order: str, turn: TurnContext):
    _note("wire", turn)
    time.sleep(random.choices([0, 0.3], [80, 20])[0])
    return "wired"


def reply(turn):
    chance = random.Random(turn.text)
    turn.state["replies"] = turn.state.get("replies", 0) + 1
    yield f"attempt {turn.attempt} "
    if chance.random() < 0.25:
        turn.call_tool("pay", order=turn.text)
        _note("saved", turn)
        turn.call_tool("wire", order=turn.text)
    time.sleep(chance.choices([0, 0.05, 1.0], [70, 28, 2])[0])
    if turn.attempt == 1 and chance.random() < 0.02:
        raise RetryLater(after=0.1)
    texts = (message["content"] for message in turn.history if message["role"] != "tool")
    # The note of hidden calls is no stored message.
    said = [text for text in texts if text and not text.endswith("</calls>")]
    yield f"saw {fingerprint(said)} "
    yield f"and {turn.text}"
