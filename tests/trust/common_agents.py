"""What these tests add to the common stack."""

from pathlib import Path

FILES = {"trusted_shop.py": Path(__file__).with_name("shop.py").read_text()}
_SHOP = """
engine = "python"
target = "trusted_shop:reply"
tools = ["trusted_shop:refund", "trusted_shop:pay"]
tool_rules.pay = {approval = "user"}
tool_rules.refund = {approval = "staff", approval_when = "trusted_shop:is_large"}
delegates = ["trusted-helper"]
"""


def config(_):
    tables = "".join(f"[agents.{name}]{_SHOP}" for name in ("trusted", "trusted-helper", "forgetful"))
    return f"{tables}keep_messages_days = 0.0005\n"
