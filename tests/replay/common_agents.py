"""What these tests add to the common stack."""

CONFIG = """
[agents.model]
engine = "openai"
model = "stand-in"
base_url = "{url}"
tools = ["shop_agents:refund"]
max_attempts = 1
prices = {{ input = 2, output = 10 }}
callback_url = "{hook}/turns"

[agents.instructed]
engine = "openai"
model = "stand-in"
base_url = "{url}"
instructions = "The agent's own."

[agents.counting]
engine = "python"
target = "shop_agents:counting"

[agents.moved]
engine = "python"
target = "shop_agents:moved"

[agents.judge]
engine = "python"
target = "shop_agents:judge"
"""
_CODE = '''
import time
from pathlib import Path

HERE = Path(__file__).parent


def refund(order: int) -> str:
    (HERE / f"refunded-{order}").touch()
    return "really refunded"


def counting(turn):
    """Says all it knows. "wait NAME" waits for that file, and "need NAME" fails without it."""
    verb, _, name = turn.text.partition(" ")
    while verb == "wait" and not (HERE / name).exists() and not turn.cancelled:
        time.sleep(0.02)
    if verb == "need" and not (HERE / name).exists():
        raise ValueError(f"no {name}")
    turn.state["n"] = turn.state.get("n", 0) + 1
    with (HERE / "calls").open("a") as calls:
        calls.write(turn.text + "\\n")
    seen = [message["content"][:12] for message in turn.history]
    return f"{turn.text}|{turn.state['n']}|{'/'.join(seen)}|{turn.is_replay}"


def moved(turn):
    if "我住在" in turn.text:
        return "好的，你搬家了。"
    return "你好 李明！我已记住你。" if "我叫" in turn.text else "李明，我在听，请继续说。"


def judge(turn):
    return "WORSE: it is rude." if "rude" in turn.text.partition('"user":')[2] else "Same. Only the words differ."


def short(result):
    return len(result["input"]) < 3
'''
FILES = {"shop_agents.py": _CODE}


def config(stand_ins):
    return CONFIG.format(url=stand_ins.model.url, hook=stand_ins.receiver.url)
