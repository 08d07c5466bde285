"""What these tests add to the common stack."""

AGENTS = """
[agents.gated]
engine = "python"
target = "gated:reply"
"""
_GATED = """
import pathlib, time

def reply(turn):
    if turn.text == "fail":
        raise ValueError("no")
    while "gate" in turn.metadata and not pathlib.Path(turn.metadata["gate"]).exists():
        time.sleep(0.02)
    return turn.text
"""
FILES = {"gated.py": _GATED}


def config(stand_ins):
    return AGENTS + f'[agents.bot]\nengine = "rules"\ncallback_url = "{stand_ins.receiver.url}"\n'
