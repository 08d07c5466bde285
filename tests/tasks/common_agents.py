"""What these tests add to the common stack."""

from pathlib import Path

FILES = {"crew.py": Path(__file__).with_name("crew.py").read_text()}
_CREW = 'engine = "python"\ntarget = "crew:reply"\ntools = ["crew:pay"]\ndelegates = ["crew-hand"]\n'


def config(stand_ins):
    return f"""
[agents.crew]
{_CREW}
[agents.crew-careful]
{_CREW}tool_rules.pay.approval = "user"

[agents.crew-frail]
engine = "python"
target = "crew:give_up"
delegates = ["crew-hand"]
max_attempts = 1
fallback = "crew"

[agents.crew-hand]
{_CREW}callback_url = "{stand_ins.receiver.url}"
follow_up = {{after_seconds = 3600, event = "silence"}}

[agents.crew-model]
engine = "openai"
model = "gpt-4o"
base_url = "{stand_ins.model.url}"
delegates = ["crew-hand"]
"""
