"""What these tests add to the common stack."""

_TOOLS = """
def refund(order: str):
    with open("refunds.txt", "a") as ledger:
        print(order, file=ledger)
    return "refunded"


def hold():
    import os, time

    while not os.path.exists("released"):
        time.sleep(0.05)
    return "released"


def ask_client(turn):
    call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}]
"""
_AGENTS = {
    "till": 'tools = ["tools:refund", "tools:hold"]\ntool_rules.hold.at_most_once = false',
    "hurried": "timeout_seconds = 2\nmax_attempts = 1",
    "windowed": 'context = { max_messages = 8, summarize_with = "brief" }',
    "brief": 'instructions = "You summarise."',
}
FILES = {"tools.py": _TOOLS}


def config(stand_ins):
    url = stand_ins.model.url
    return '[agents.asker]\nengine = "python"\ntarget = "tools:ask_client"\n' + "".join(
        f'[agents.{name}]\nengine = "openai"\nmodel = "{name}"\nbase_url = "{url}"\n{settings}\n'
        for name, settings in _AGENTS.items()
    )
