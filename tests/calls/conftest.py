from pathlib import Path

import pytest

from tests.queue.conftest import queue as queue
from tests.support.api import Api, ok, path, unique
from tests.support.waiting import wait_until

_TOOLS = [f"till:{name}" for name in ("refund", "look_up", "mail", "charge", "wire")]
_AGENT = f'engine = "python"\ntarget = "till:reply"\ntools = {_TOOLS}'
CONFIG = f"""
default_agent = "free"
[agents.free]
{_AGENT}
[agents.hasty]
{_AGENT}
timeout_seconds = 1
[agents.impatient]
{_AGENT}
timeout_seconds = 1
tool_rules.refund.max_seconds = 1
[agents.checked]
{_AGENT}
timeout_seconds = 1
tool_rules.wire = {{ max_seconds = 1, check = "till:find_nothing" }}
[agents.quitter]
{_AGENT}
timeout_seconds = 1
max_attempts = 1
fallback = "sorry"
[agents.sorry]
engine = "python"
target = "till:sorry"
[agents.keyed]
{_AGENT}
tool_rules.charge.at_most_once = false
tool_rules.refund.at_most_once = false
[agents.lax]
{_AGENT}
tool_rules.refund = {{ approval = "staff", approval_when = "till:never" }}
[agents.strict]
{_AGENT}
tool_rules.refund.approval = "staff"
[agents.careful]
{_AGENT}
tool_rules.refund = {{ approval = "staff", approval_when = "till:is_large" }}
"""
FILES = {"till.py": Path(__file__).with_name("till.py").read_text()}


class Till(Api):
    """One session, whose refund stops at `point`."""

    def __init__(self, stack, http, point):
        super().__init__(stack, http)
        self.id = unique(point)

    def until_reached(self):
        wait_until((self.stack.folder / f"reached {self.id}").exists)

    def go_on(self):
        self.open_gate(f"go {self.id}")

    def payments(self):
        ledger = self.stack.folder / f"paid {self.id}"
        return ledger.read_text().split() if ledger.exists() else []

    def listed(self, what, **params):
        return ok(self.http.get(f"/v1/{what}", params={"session_id": self.id, **params}))["data"]

    def effects(self):
        """The count of refunds in the state, whether memory has one, and the count of schedules."""
        schedules = ok(self.http.get(path(self.id, "/schedules")))["data"]
        remembered = self.http.get(f"/v1/memory/{self.id}").status_code == 200
        return self.session(self.id)["state"].get("refunds", 0), remembered, len(schedules)

    def findings(self):
        return {each["code"]: each for each in ok(self.http.get(path(self.id, "/diagnosis")))["findings"]}

    def approve(self):
        [approval] = self.listed("approvals", status="pending")
        decided = ok(self.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
        return {"id": decided["decision_turn_id"]}


@pytest.fixture(scope="module")
def shop(make_module_stack):
    return make_module_stack(CONFIG, FILES, env={"TURNLANE_DRAIN_SECONDS": 0.2, "TURNLANE_LEASE_SECONDS": 4})


@pytest.fixture
def till(shop):
    with shop.client(Turnlane_Scope=unique("customer")) as http:
        yield lambda point="nowhere": Till(shop, http, point)
