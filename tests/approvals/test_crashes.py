"""A call that was cut off before its tool began has done nothing, so its outcome is not unknown."""

import pytest

from tests.support.api import Api
from tests.support.stack import Stack
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CONFIG = """
[agents.desk]
engine = "python"
target = "desk:reply"
tools = ["desk:refund"]
tool_rules.refund = { approval = "staff", approval_when = "desk:is_large" }
"""
AGENT = """
import time
from pathlib import Path

def refund(amount: int) -> str:
    return "paid"

def is_large(arguments, turn):
    if turn.attempt == 1:
        Path(f"checking-{turn.session_id}").touch()
        time.sleep(600)
    return arguments["amount"] > 100

def reply(turn):
    return turn.call_tool("refund", amount=int(turn.text))
"""


def test_a_worker_killed_while_it_decides_whether_to_ask(postgres, redis_server):
    env = {"TURNLANE_LEASE_SECONDS": 3}
    with Stack(CONFIG, {"desk.py": AGENT}, env=env, postgres=postgres, redis=redis_server) as stack:
        api = Api(stack, stack.http)
        turns = [api.submit(amount, amount, agent="desk") for amount in ("500", "5")]
        wait_until(lambda: len(list(stack.folder.glob("checking-*"))) == 2)
        stack.workers[0].kill()
        stack.start_worker()
        large, small = map(api.wait, turns)
        assert [each["arguments"] for each in large["approvals"]] == [{"amount": 500}]
        assert (small["output_text"], small["approvals"]) == ("paid", [])
