"""One installation for the tests of many folders, because starting its processes takes seconds.

To join it, add a folder to `FOLDERS`. Its `common_agents.py` has `config(stand_ins)`, which returns tables
of turnlane.toml, and `FILES`. The names of agents and files must differ from every other folder's.
"""

import base64
import secrets
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module

from tests.support import api
from tests.support.model_server import ModelServer
from tests.support.receiver import ALLOW_LOOPBACK, Receiver
from tests.support.stack import Stack

FOLDERS = (
    "browser_tokens",
    "callbacks",
    "client",
    "engines",
    "frameworks",
    "inbox",
    "openai_api",
    "replay",
    "secrets",
    "steps",
    "tasks",
    "trust",
)
WEBHOOK_SECRET = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
SETTINGS = ALLOW_LOOPBACK | {
    "TURNLANE_CALLBACK_TIMEOUT_SECONDS": 300,
    "TURNLANE_CORS_ORIGINS": "HTTPS://Shop.example:443/",
    "TURNLANE_ENCRYPTION_KEYS": "an-encryption-key-that-is-long-enough-for-tests",
    "TURNLANE_SIGNING_KEYS": "a-signing-key-that-is-long-enough-for-tests",
    "TURNLANE_WEBHOOK_SECRET": WEBHOOK_SECRET,
}


class StandIns:
    """One folder's own model server and callback receiver. Each is started when it is first used."""

    def __init__(self, running):
        self._running = running

    @cached_property
    def model(self):
        return self._running.enter_context(ModelServer())

    @cached_property
    def receiver(self):
        return self._running.enter_context(Receiver())


@contextmanager
def start_common_stack(postgres, redis):
    """The stack has `stand_ins`, by folder. At the end no request may have failed, nor a history be damaged."""
    with ExitStack() as running:
        stand_ins = {folder: StandIns(running) for folder in FOLDERS}
        tables, files = ['default_agent = "rules"', api.scripted()], dict(api.FILES)
        for folder in FOLDERS:
            agents = import_module(f"tests.{folder}.common_agents")
            assert not files.keys() & agents.FILES.keys(), (
                f"Rename a file in tests/{folder}/common_agents.py."
            )
            tables.append(agents.config(stand_ins[folder]))
            files |= agents.FILES
        with Stack("\n".join(tables), files, env=SETTINGS, postgres=postgres, redis=redis) as stack:
            stack.stand_ins = stand_ins
            yield stack
            print(stack.logs()[-20_000:])  # pytest shows this beside a failure.
            assert "Request failed" not in stack.logs()
            stack.cli("verify", check=True)
