from tests.manual.test_manual import blocks
from turnlane.sdk import AgentHarness


def test_the_pages_agents_load_and_refund(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    tool, agent = blocks("docs/tools.md", "python")
    (tmp_path / "turnlane.toml").write_text(blocks("docs/tools.md", "toml")[0])
    (tmp_path / "shop.py").write_text(tool)
    AgentHarness("support", tmp_path / "turnlane.toml")
    exec(tool + agent, page := {})
    assert AgentHarness(page["reply"], tools=[page["refund"]]).chat("s", "A refund") == "Refunded A-1001."
