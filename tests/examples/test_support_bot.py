import shutil

from tests.examples.running import EXAMPLES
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
        assert bot.chat("friday", "Cancel order 8, and remind me to oil the chain.") == ""
        assert '{"bike":"tandem"}' in str(server.requests[-1].messages)
        assert [each.by for each in bot.approvals("friday", "pending")] == ["user"]
        assert "oil" in bot.schedules("friday")[-1].event
