"""Agents that store one of everything: a call, an approval, a schedule, memory, a task, a file and a handover."""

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

def desk(turn):
    if turn.task:
        turn.hand_over("It needs a person.")
        return turn.task.output_text
    turn.delegate("scripted", "hello")
    turn.attach(b"A7,12", "order.csv", "text/csv")
    return "One moment."
"""
_TABLE = """
[agents.shop]
engine = "python"
target = "shop:reply"
tools = ["shop:look_up", "shop:refund"]
tool_rules.refund = { approval = "staff", approval_expires_seconds = 315_360_000 }

[agents.desk]
engine = "python"
target = "shop:desk"
delegates = ["scripted"]
"""
CONFIG = api.config(_TABLE)
FILES = api.FILES | {"shop.py": _AGENT}
