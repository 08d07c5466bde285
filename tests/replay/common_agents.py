"""What these tests add to the common stack."""

from tests.support.api import ASKING_FILES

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

[agents.worn-out]
engine = "openai"
model = "stand-in"
base_url = "{url}"
max_attempts = 1
fallback = "counting"

[agents.clerk]
engine = "python"
target = "shop_agents:clerk"
tools = ["shop_agents:refund", "shop_agents:pack"]
memory = true
hand_over = true
tool_rules.pack = {{ approval = "user", approval_when = "shop_agents:is_fragile" }}
tool_rules.refund = {{ approval = "staff", approval_when = "shop_agents:is_large" }}

[agents.careless-clerk]
engine = "python"
target = "shop_agents:clerk"
tools = ["shop_agents:refund", "shop_agents:pack"]

[agents.toolless-clerk]
engine = "python"
target = "shop_agents:clerk"

[agents.asking-clerk]
engine = "langgraph"
target = "asking_graph:graph"

[agents.shopper]
engine = "python"
target = "shop_agents:shopper"

[agents.reviewer]
engine = "python"
target = "shop_agents:reviewer"

[agents.private-reviewer]
engine = "python"
target = "shop_agents:reviewer"
tenants = ["default"]
"""
_CODE = '''
import time
from pathlib import Path

from turnlane.sdk import TurnContext

HERE = Path(__file__).parent


def refund(order: int) -> str:
    (HERE / f"refunded-{order}").touch()
    return "really refunded"


def is_large(arguments, turn):
    return int(arguments["order"]) >= 100


def is_fragile(arguments, turn):
    return arguments["item"] == "glass"


def pack(item: str, turn: TurnContext) -> dict:
    turn.state.setdefault("box", []).append(item)
    turn.memory["packed"] = item
    if item == "piano":
        turn.hand_over("It is too heavy.")
    return {"packed": item}


def clerk(turn):
    """Does what the first word says, and otherwise tells all that it has been given."""
    verb, _, rest = turn.text.partition(" ")
    if turn.approval:
        turn.state["decided"] = turn.approval.status
        return f"It was {turn.approval.status}: {turn.approval.result}"
    if turn.trigger == "event":
        turn.state["event"] = turn.text
        return "Noted."
    if verb == "refund":
        turn.call_tool("refund", order=int(rest) if rest.isdigit() else rest)
        return "I have seen to it."
    if verb == "pack":
        return turn.call_tool("pack", item=rest)
    if verb == "quietly":
        return turn.step("quietly", lambda: turn.call_tool("refund", order=int(rest)))
    if verb == "learn":
        return f"{turn.memory.get('name')}, " + turn.call_tool("remember", key="name", value=rest)
    if verb == "person":
        return turn.call_tool("hand_over", reason=rest) if rest else turn.hand_over("Asked for.")
    if verb == "locate":
        call = {"id": turn.id, "type": "function", "function": {"name": "locate", "arguments": "{}"}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if verb in ("wait", "need"):
        return counting(turn)
    if verb == "ids":
        return f"{turn.session_id} {turn.root_id}" if rest else str(len(turn.session_id))
    if verb == "secret":
        return turn.secrets["bank"][::-1]
    if verb == "attach":
        turn.attach(b"hello", rest, "text/plain")
        return "Here."
    if verb == "say":
        return rest
    said = [message["content"] for message in turn.messages]
    given = turn.metadata, turn.instructions, turn.params, turn.tools
    return repr((said, given, sorted(turn.state.items()), sorted(turn.memory.items())))


def shopper(turn):
    """Its goal is its lines, with | between them."""
    lines = turn.metadata["goal"].split("|")
    line = lines[min(len(turn.history) // 2, len(lines) - 1)]
    if line.startswith("crash") and not (HERE / line).exists():
        raise ValueError("out of order")
    return line.replace("HEARD", turn.text)


def reviewer(turn):
    """Is asked whether a text is in the conversation, or is told what to answer."""
    verb, _, rest = turn.metadata["asks"].partition(" ")
    if verb == "answer":
        return rest
    return "YES, it is." if rest in turn.text.partition("The question")[0] else "No. It is not."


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
    seen = [(message["content"] or "")[:12] for message in turn.history]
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
FILES = {"shop_agents.py": _CODE, **ASKING_FILES}


def config(stand_ins):
    return CONFIG.format(url=stand_ins.model.url, hook=stand_ins.receiver.url)
