import re
import shutil
import sys

import pytest

from tests.examples.running import EXAMPLES
from tests.support.commands import TURNLANE, clean_environment, run_turnlane
from tests.support.model_server import ModelServer, calls, say
from turnlane.sdk import AgentHarness

DAY = 86_400


def test_the_support_bot_asks_comes_back_and_remembers(tmp_path):
    with ModelServer() as server:
        # Other tests have a module called shop, too.
        shutil.copy(EXAMPLES / "support_bot" / "shop.py", tmp_path / "support_shop.py")
        settings = (
            (EXAMPLES / "support_bot" / "turnlane.toml").read_text().replace('"shop:', '"support_shop:')
        )
        (tmp_path / "turnlane.toml").write_text(
            settings.replace("model =", f'base_url = "{server.url}"\nmodel =')
        )
        bot = AgentHarness(config=tmp_path / "turnlane.toml", scope="ana")
        from support_shop import REFUNDS

        wanted = [("refund", {"order": "7", "euros": euros}) for euros in (5, 400)]
        server.script(calls(*wanted, ("remember", {"key": "bike", "value": "tandem"})), say("I have asked."))
        bot.chat("monday", "My tandem came bent, and late.")
        assert REFUNDS == [("7", 5)]

        server.script(say("It is paid."), say("[silent]"), say("Has it arrived?"))
        assert bot.decide(bot.approvals()[0], True) == "It is paid."
        assert REFUNDS == [("7", 5), ("7", 400)]
        assert bot.advance(30 * DAY) == ["", "Has it arrived?"]

        server.script(calls(("remind", {"about": "oil", "in_days": 2}), ("cancel_order", {"order": "8"})))
        assert "Please confirm" in bot.chat("friday", "Cancel order 8, and remind me to oil the chain.")
        assert '{"bike":"tandem"}' in str(server.requests[-1].messages)
        assert [each.by for each in bot.approvals("friday", "pending")] == ["user"]
        assert "oil" in bot.schedules("friday")[-1].event


def run_example(folder, *command):
    """With no key and no server. A setting that names a database must not be used either."""
    env = {name: value for name, value in clean_environment().items() if not name.startswith("OPENAI_")}
    env["TURNLANE_DATABASE_URL"] = "postgresql://127.0.0.1:1/production"
    return run_turnlane(
        *command, env=env, cwd=folder, program=[sys.executable, "scripted_model.py"], check=False
    )


@pytest.mark.slow
def test_the_support_bots_scenarios_pass_and_one_fails_without_the_approval_rule(tmp_path):
    folder = shutil.copytree(EXAMPLES / "support_bot", tmp_path / "bot", ignore=shutil.ignore_patterns(".*"))
    done = run_example(folder, *TURNLANE, "test", "scenarios")
    assert (done.returncode, done.stdout.count("pass  ")) == (0, 4), done.stdout + done.stderr
    assert not (folder / ".turnlane").exists()

    settings = folder / "turnlane.toml"
    settings.write_text(re.sub(r"\[agents.support.tool_rules.refund\](\n.+)+", "", settings.read_text()))
    done = run_example(
        folder, sys.executable, "-m", "pytest", "--disable-plugin-autoload", "test_scenarios.py"
    )
    assert done.returncode == 1 and "1 failed, 3 passed" in done.stdout, done.stdout + done.stderr
    assert "Broken: asks staff to approve refund" in done.stdout
