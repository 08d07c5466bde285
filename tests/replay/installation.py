"""Agents and conversations that the replay tests share."""

import json
import secrets

from tests.support.waiting import wait_until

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
AGENTS = '''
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


def unique(name):
    return f"{name}-{secrets.token_hex(3)}"


def conversation(name, *texts):
    """The texts are by turns the user's and the assistant's."""
    return {
        "id": name,
        "messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)],
    }


def asking(name, *inputs):
    return conversation(name, *(text for said in inputs for text in (said, f"re {said}")))


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def start(http, *conversations, **settings):
    answer = http.post("/v1/replays", json={"agent": "counting", "conversations": conversations, **settings})
    assert answer.status_code == 201, answer.text
    return f"/v1/replays/{answer.json()['id']}"


def ended(http, path):
    return wait_until(lambda: (replay := http.get(path).json())["finished_at"] and replay)


def results(http, path):
    return http.get(f"{path}/results", params={"limit": 1000}).json()["data"]


def replayed(http, *conversations, **settings):
    path = start(http, *conversations, **settings)
    ended(http, path)
    return results(http, path)
