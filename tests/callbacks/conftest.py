import base64
import secrets

import pytest

from tests.support.receiver import ALLOW_LOOPBACK, Receiver

AGENTS = """
[agents.gated]
engine = "python"
target = "gated:reply"
"""
GATED = """
import pathlib, time

def reply(turn):
    if turn.text == "fail":
        raise ValueError("no")
    while "gate" in turn.metadata and not pathlib.Path(turn.metadata["gate"]).exists():
        time.sleep(0.02)
    return turn.text
"""


@pytest.fixture(scope="session")
def webhook_secret():
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


@pytest.fixture(scope="module")
def make_sending_stack(make_module_stack, webhook_secret):
    def make(env=None, agents=""):
        env = ALLOW_LOOPBACK | {"TURNLANE_WEBHOOK_SECRET": webhook_secret} | (env or {})
        return make_module_stack(AGENTS + agents, {"gated.py": GATED}, env=env)

    return make


@pytest.fixture
def receiver(webhook_secret):
    with Receiver(webhook_secret) as started:
        yield started
