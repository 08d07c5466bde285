"""What these tests add to the common stack."""

_CODE = """
from pydantic import BaseModel

from turnlane.sdk import TurnContext


class Ticket(BaseModel):
    intent: str


def refund(order: str, turn: TurnContext):
    turn.state["refunds"] = turn.state.get("refunds", 0) + 1
    return f"refunded {order}"


def spend(turn):
    turn.add_usage("gpt-4o", 100, 1)
    return turn.step("note", lambda: turn.text)
"""
_AGENTS = {
    "shop": 'tools = ["shop:refund"]',
    "frail": 'max_attempts = 1\nfallback = "spender"\ntools = ["shop:refund"]',
    "sorter": 'output_schema = "shop:Ticket"',
}
FILES = {"shop.py": _CODE}


def config(stand_ins):
    url = stand_ins.model.url
    return '[agents.spender]\nengine = "python"\ntarget = "shop:spend"\n' + "".join(
        f'[agents.{name}]\nengine = "openai"\nmodel = "own"\nbase_url = "{url}"\n{settings}\n'
        for name, settings in _AGENTS.items()
    )
