"""What these tests add to the common stack."""

_CONFIG = """
[agents.wordy]
engine = "python"
target = "wordy:reply"
"""
_CODE = """
import pathlib, time
from turnlane.sdk import RetryLater

def reply(turn):
    command, _, argument = turn.text.partition(" ")
    if command == "fail":
        raise ValueError("it broke")
    if command == "big":
        yield "x" * 1_500_000
        return
    if command == "hold":
        yield "first "
        while not pathlib.Path(argument).exists() and not turn.cancelled:
            time.sleep(0.02)
    if command == "stumble" and turn.attempt == 1:
        yield "wrong"
        time.sleep(0.2)
        raise RetryLater(0)
    for word in ("one ", "二\\u2028", "\\x1b[2Jthree"):
        yield word
        time.sleep(0.06)
"""
FILES = {"wordy.py": _CODE}


def config(_stand_ins):
    return _CONFIG
