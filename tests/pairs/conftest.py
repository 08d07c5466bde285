"""One stack with every feature switched on. Each test has a tenant of its own, for rollouts and budgets."""

import json
import re
from pathlib import Path

import pytest

from tests.approvals.conftest import Desk
from tests.support.api import ok, path, unique
from tests.support.collector import Collector
from tests.support.model_server import ModelServer, calls, echo, fail, say
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.stack import Stack
from turnlane.sdk import Client

_MODEL = """
engine = "openai"
model = "stand-in"
base_url = "{url}"
prices = {{ input = 1000, output = 1000 }}
max_attempts = 1
"""
_SHOP = """tools = ["desk:refund", "desk:book", "desk:note"]
memory = true
hand_over = true
follow_up = {{ after_seconds = 3600, event = "silence" }}
tool_rules.refund = {{ approval = "staff", at_most_once = true }}
tool_rules.book.approval = "user"
"""
CONFIG = f"""
default_agent = "shop"
[agents.shop]{_MODEL}{_SHOP}
[agents.shop-v2]{_MODEL}{_SHOP}
[agents.toolless]{_MODEL}
"""


def obey(request):
    """A model that takes "TOOL JSON" as an order to call the tool, and then repeats the result."""
    last = request.messages[-1]
    if last["role"] == "tool":
        say(last["content"])(request)
    elif order := re.fullmatch(r"(\w+) (\{.*\})", str(request.text)):
        calls((order[1], order[2], unique("call")))(request)
    elif str(request.text).startswith("fail"):
        fail(400, request.text)(request)
    else:
        echo(request)


class Shop(Desk):
    def __init__(self, stack, http, scope, tenant, key):
        super().__init__(stack, http, scope)
        self.tenant, self.key = tenant, key
        self.client.close()
        self.client = Client(stack.url, key, scope=scope)

    def say(self, text, **options):
        return self.run(self.id, text, **options)

    def order(self, tool, **arguments):
        return f"{tool} {json.dumps(arguments or {'order': self.id})}"

    def ask(self, tool="refund", **options):
        (approval,) = self.say(self.order(tool), **options)["approvals"]
        return approval

    def regenerate(self, turn):
        return self.post(self.id, None, wait=80, replaces=turn["id"])

    def retry(self, turn):
        return self.http.post(f"/v1/turns/{turn['id']}/retry", params={"wait": 80})

    def event(self, text):
        return ok(self.post(self.id, None, wait=80, event=text), 200)

    def fork(self):
        return ok(self.http.post(path(self.id, "/fork"), json={}))["id"]


@pytest.fixture(scope="session")
def shop_stack(postgres, redis_server):
    files = {"desk.py": (Path(__file__).parents[1] / "approvals" / "desk.py").read_text()}
    with ModelServer(obey) as model, Collector() as collector:
        env = ALLOW_LOOPBACK | collector.env | {"TURNLANE_SIGNING_KEYS": "k" * 32}
        config = CONFIG.format(url=model.url)
        with Stack(config, files, env=env, postgres=postgres, redis=redis_server) as stack:
            stack.model, stack.collector = model, collector
            yield stack
            logs = stack.logs()
            assert "Request failed" not in logs and "loop failed" not in logs, logs[-5000:]


@pytest.fixture
def shop(shop_stack):
    tenant, scope = unique("tenant"), unique("customer")
    key = shop_stack.new_key(tenant)
    with shop_stack.client(key, Turnlane_Scope=scope) as http:
        made = Shop(shop_stack, http, scope, tenant, key)
        with made.client:
            yield made
