from tests.manual.test_manual import blocks
from turnlane.sdk import AgentHarness


def test_the_steps_pages_agent_refunds(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    for text in (blocks("docs/tools.md", "toml")[0], *blocks("docs/tools.md", "python")[:2]):
        (tmp_path / text.split()[1]).write_text(text)
    AgentHarness("support", tmp_path / "turnlane.toml")
    assert (
        AgentHarness("mine", tmp_path / "turnlane.toml").chat("s", "A refund, please") == "Refunded A-1001."
    )
