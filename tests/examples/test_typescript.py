"""examples/typescript, run as docs/remote-agents.md says."""

import json
import subprocess

import pytest

from tests.examples.running import EXAMPLES
from tests.support.model_server import ModelServer, calls, say
from tests.support.node import MODULES, copy_typescript_example
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.servers import free_port, listens
from turnlane.cli.embedded.child import Child

EXAMPLE = EXAMPLES / "typescript"


def test_the_tests_install_the_examples_own_packages():
    wanted, installed = (
        json.loads((each / "package.json").read_text()) for each in (EXAMPLE, MODULES.parent)
    )
    assert (wanted["dependencies"] | wanted["devDependencies"]).items() <= installed["dependencies"].items()


@pytest.mark.slow
def test_it_type_checks_and_gets_a_streamed_reply_and_a_verified_callback(make_stack, tmp_path):
    copy_typescript_example(tmp_path)
    port = free_port()
    stack = make_stack((EXAMPLE / "turnlane.toml").read_text().replace("8400", str(port)), env=ALLOW_LOOPBACK)
    with ModelServer() as model:
        model.script(calls(("order_status", {"order": "A7"})), say("It is ", "on its way."))
        env = stack.env | {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "stand-in",
            "AGENT_PORT": str(port),
        }
        env |= {"TURNLANE_WEBHOOK_SECRET": stack.cli("keys", "secret", check=True).stdout.strip()}
        env |= {"NPM_CONFIG_UPDATE_NOTIFIER": "false", "REDOCLY_TELEMETRY": "off"}

        def npm(script):
            ran = subprocess.run(
                ["npm", "run", script], env=env, cwd=tmp_path, capture_output=True, text=True
            )
            assert ran.returncode == 0, ran.stdout + ran.stderr
            return ran.stdout

        agent = Child("agent", ["npm", "run", "agent"], tmp_path / "agent.log", env=env, cwd=tmp_path)
        try:
            npm("types")
            npm("check")
            agent.wait_until(lambda: listens(port))
            printed = npm("caller")
        finally:
            agent.kill()
    assert model.requests[1].messages[-1]["content"] == "Order A7 has been shipped."
    assert "Callback, completed: It is on its way." in printed
    assert printed.count("on its way.") == 2
