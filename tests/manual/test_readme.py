"""The README's agent, on its channel."""

import subprocess
import sys

import pytest

from tests.manual.test_manual import blocks
from tests.support.api import ok
from tests.support.model_server import ModelServer, calls, say
from tests.support.platforms.telegram import Telegram
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_a_customer_asks_for_a_refund_and_is_told_once_staff_have_approved_it(make_stack):
    graph, program = blocks("README.md", "python")
    with ModelServer() as model, Telegram() as telegram:
        model.script(
            calls(("refund", {"order": "A7"})), say("I have asked."), say("It is paid."), say("On its way.")
        )
        stack = make_stack(
            blocks("README.md", "toml")[0] + f'api_url = "{telegram.url}"\n',
            {"shop_graph.py": graph},
            env={"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "stand-in", "BOT_TOKEN": telegram.token},
        )
        telegram.offer(telegram.message(7, "Please refund order A7."))
        wait_until(lambda: telegram.sent["7"])

        [item] = ok(stack.http.get("/v1/inbox", params={"all_scopes": True}))["data"]
        with stack.client(Turnlane_Scope=item["scope"]) as staff:
            ok(staff.post(f"/v1/approvals/{item['approval_id']}/decision", json={"approve": True}))
        wait_until(lambda: len(telegram.sent["7"]) == 2)
        assert [sent.text for sent in telegram.sent["7"]] == ["I have asked.", "It is paid."]
        assert model.requests[-1].body["messages"][-1]["content"] == "Refunded A7."

        printed = subprocess.check_output([sys.executable, "-c", program], env=stack.env, text=True)
        assert printed == "On its way.\n"
