"""Replies with a fingerprint of the history it saw and the number of its attempt."""

import random
import time
import zlib

from turnlane.sdk import RetryLater


def fingerprint(texts):
    return f"{len(texts)}-{zlib.crc32(' '.join(texts).encode()):x}"


def reply(turn):
    chance = random.Random(turn.text)
    turn.state["replies"] = turn.state.get("replies", 0) + 1
    yield f"attempt {turn.attempt} "
    time.sleep(chance.choices([0, 0.05, 1.0], [70, 28, 2])[0])
    if turn.attempt == 1 and chance.random() < 0.02:
        raise RetryLater(after=0.1)
    yield f"saw {fingerprint([message['content'] for message in turn.history])} "
    yield f"and {turn.text}"
