import json
from pathlib import Path

import pytest

from tests.support.api import Api, ok, path, unique
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from turnlane.sdk import Client

_DESK = """
engine = "python"
target = "desk:reply"
tools = ["desk:refund", "desk:book", "desk:note"]
tool_rules.refund = { approval = "staff", approval_when = "desk:is_large" }
"""
CONFIG = f"""
default_agent = "desk"
[agents.desk]{_DESK}tool_rules.book.approval = "user"
[agents.hasty]{_DESK}tool_rules.book = {{ approval = "staff", approval_expires_seconds = 0.2 }}
[agents.nagging]{_DESK}follow_up = {{ after_seconds = 0.2, event = "silence" }}
[agents.wiring]
engine = "python"
target = "desk:reply"
tools = ["desk:refund", "desk:wire"]
tool_rules.refund = {{ approval = "staff", approval_when = "desk:is_large" }}
tool_rules.wire = {{ approval = "staff", approval_when = "desk:pays_much" }}
[agents.toolless]
engine = "python"
target = "desk:reply"
"""


class Desk(Api):
    """One session, in a scope of its own. The session's id is also its order's."""

    def __init__(self, stack, http, scope):
        super().__init__(stack, http)
        self.id, self.scope = unique(), scope
        self.client = Client(stack.url, stack.key, scope=scope)

    def do(self, *steps, **options):
        return self.run(options.pop("session", self.id), json.dumps(steps), **options)

    def begin(self, *steps, **options):
        """Returns the turn while it runs, and what lets it go on. `...` is the step at which it waits."""
        gate = unique("gate")
        steps = [["gate", gate] if step is ... else step for step in steps]
        turn = self.submit(options.pop("session", self.id), json.dumps(steps), **options)
        wait_until((self.stack.folder / f"at-{gate}").exists)
        return turn, lambda: self.open_gate(gate)

    def call(self, tool="refund", **arguments):
        return ["call", tool, {"order": self.id, **arguments}]

    def ask(self, tool="refund", **options):
        (approval,) = self.do(self.call(tool), **options)["approvals"]
        return approval

    def decide(self, approval, approve=True, http=None, **body):
        return (http or self.http).post(
            f"/v1/approvals/{approval['id']}/decision", json={"approve": approve, **body}
        )

    def outcome(self, approval, approve=True, **body):
        return self.wait({"id": ok(self.decide(approval, approve, **body), 200)["decision_turn_id"]})

    def approvals(self, **query):
        return ok(self.http.get("/v1/approvals", params=query))["data"]

    def payments(self):
        ledger = self.stack.folder / "ledger.txt"
        return [
            line for line in (ledger.read_text() if ledger.exists() else "").splitlines() if self.id in line
        ]

    def turns(self):
        return ok(self.http.get(path(self.id, "/turns")))["data"]

    def schedule(self, event="ping", **body):
        return self.http.post(path(self.id, "/schedules"), json={"event": event, **body})

    def schedules(self):
        return ok(self.http.get(path(self.id, "/schedules")))["data"]

    def memory(self):
        return {entry.key: entry.value for entry in self.client.memory.list()}

    def browser(self, session=None):
        return self.stack.client(ok(self.http.post(path(session or self.id, "/tokens"), json={}))["token"])


@pytest.fixture(scope="session")
def desk_stack(postgres, redis_server):
    files = {"desk.py": Path(__file__).with_name("desk.py").read_text()}
    with Stack(CONFIG, files, env=ALLOW_LOOPBACK, postgres=postgres, redis=redis_server) as stack:
        yield stack
        logs = stack.logs()
        assert "Request failed" not in logs and "loop failed" not in logs, logs[-5000:]


@pytest.fixture
def desk(desk_stack):
    scope = unique("customer")
    with desk_stack.client(Turnlane_Scope=scope) as http:
        made = Desk(desk_stack, http, scope)
        with made.client:
            yield made
