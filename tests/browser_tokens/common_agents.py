"""What these tests add to the common stack."""

_CONFIG = """
[agents.classified]
engine = "python"
target = "classified:reply"
instructions = "classified instructions"

[agents.patient]
engine = "rules"
merge_wait_seconds = 3600
"""
_CODE = """
def reply(turn):
    if turn.text == "fail":
        raise ValueError("classified provider error")
    turn.state["note"] = "classified state"
    call = {"id": "1", "type": "function", "function": {"name": "classified", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "classified result"},
        {"role": "assistant", "content": "Shipped.", "reasoning_content": "classified thoughts"},
    ]
"""
FILES = {"classified.py": _CODE}


def config(_stand_ins):
    return _CONFIG
