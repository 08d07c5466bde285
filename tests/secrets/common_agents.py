"""What these tests add to the common stack."""

FILES = {
    "vault.py": """
from pathlib import Path

from turnlane.sdk import TurnContext


def pay(euros: int, turn: TurnContext) -> str:
    token = turn.secrets["bank"]
    with Path(f"paid {turn.session_id}").open("a") as file:
        print(euros, token, file=file)
    turn.state["token"] = token
    return f"Paid {euros} with {token}."


def reply(turn):
    if turn.approval:
        return turn.approval.result
    if turn.text == "fail":
        raise ValueError(turn.secrets["bank"])
    if turn.text == "names":
        return repr(sorted(turn.secrets))
    return turn.call_tool("pay", euros=int(turn.text))
"""
}
_AGENT = 'engine = "python"\ntarget = "vault:reply"\ntools = ["vault:pay"]\n'


def config(_):
    return f'[agents.vault]\n{_AGENT}[agents.vault-asking]\n{_AGENT}tool_rules.pay.approval = "staff"\n'
