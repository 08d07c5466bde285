"""An agent with a tool, an approval, a schedule and memory. Release 0.1.0 cannot run it."""

from tests.support import api

_AGENT = """
def look_up(order: str) -> str:
    return "shipped"

def refund(order: str) -> str:
    return f"Refunded {order}."

def reply(turn):
    if turn.approval:
        return turn.approval.result
    turn.memory["order"] = turn.text
    turn.schedule("Ask whether it came.", in_seconds=86_400 * 3650, key="ask")
    turn.call_tool("look_up", order=turn.text)
    turn.call_tool("refund", order=turn.text)
    return "I have asked a colleague."
"""
_TABLE = """
[agents.shop]
engine = "python"
target = "shop:reply"
tools = ["shop:look_up", "shop:refund"]
tool_rules.refund = { approval = "staff", approval_expires_seconds = 315_360_000 }
"""
CONFIG = api.config(_TABLE)
FILES = api.FILES | {"shop.py": _AGENT}
