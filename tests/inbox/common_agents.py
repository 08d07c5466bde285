"""What these tests add to the common stack."""

from pathlib import Path

FILES = {"front_desk.py": Path(__file__).with_name("front_desk.py").read_text()}

_PYTHON = """engine = "python"
target = "front_desk:reply"
tools = ["front_desk:pay", "front_desk:refund", "front_desk:close_account", "front_desk:call_colleague"]
tool_rules.refund.approval = "staff"
tool_rules.close_account.approval = "user"
"""


def config(stand_ins):
    return f"""
[agents.front]
{_PYTHON}
[agents.front-watched]
{_PYTHON}
inbox_url = "{stand_ins.receiver.url}/inbox"
callback_url = "{stand_ins.receiver.url}/replies"
[agents.front-frail]
engine = "python"
target = "front_desk:give_up"
tools = ["front_desk:call_colleague"]
max_attempts = 1
fallback = "front"
follow_up = {{ after_seconds = 3600, event = "Still there?" }}
[agents.front-model]
engine = "openai"
model = "own"
base_url = "{stand_ins.model.url}"
hand_over = true
tools = ["front_desk:pay", "front_desk:close_account"]
tool_rules.close_account = {{ approval = "user", approval_prompt = "Close account {{name}}?" }}
"""
