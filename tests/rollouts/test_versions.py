import pytest

from turnlane.cli.versions import agent_version
from turnlane.config.agents_file import load_config
from turnlane.core.errors import ConfigError

FILES = {
    "turnlane.toml": """
[agents.bot]
engine = "python"
target = "bot:reply"
instructions = "Be brief."
tools = ["shop.tools:refund"]
version_files = ["prompts/*.md"]
context = { max_messages = 9, summarize_with = "short" }
[agents.short]
engine = "rules"
instructions = "Sum up."
[agents.other]
engine = "rules"
instructions = "Another."
[agents.named]
engine = "python"
target = "bot:reply"
version = "2026.1"
""",
    "bot.py": "import json\nraise SystemExit('never run')\ndef reply(turn):\n    from words import HELLO\n",
    "words.py": "import bot\nHELLO = 'Hello'\n",
    "shop/__init__.py": "",
    "shop/tools.py": "from . import rates\n",
    "shop/rates.py": "FEE = 1\n",
    "shop/unused.py": "UNUSED = 1\n",
    "prompts/tone.md": "Kind.\n",
}


def version(folder, old="\0", new="", agent="bot"):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace(old, new))
    return agent_version(load_config(folder / "turnlane.toml"), agent)


@pytest.mark.parametrize("edited", ["Be brief", "never run", "Hello", "FEE", "Kind", "Sum up"])
def test_a_version_changes_with_settings_code_imports_and_listed_files(tmp_path, edited):
    assert version(tmp_path / "a") != version(tmp_path / "b", edited, "changed")


@pytest.mark.parametrize("edit", [("UNUSED", "OTHER"), ("Another", "Yet another"), ("\n", "\r\n")])
def test_a_version_is_the_same_in_another_folder_and_after_unrelated_edits(tmp_path, edit):
    assert version(tmp_path / "a") == version(tmp_path / "b", *edit)


def test_an_agents_own_version_is_used_as_it_is(tmp_path):
    assert version(tmp_path, agent="named") == "2026.1"


def test_a_pattern_that_matches_nothing_is_a_mistake(tmp_path):
    with pytest.raises(ConfigError, match="matches no file"):
        version(tmp_path, "*.md", "*.txt")


def test_a_turn_says_who_ran_it_once_it_has_started(site):
    turn_id = site.submit("s")
    assert (site.turn(turn_id)["served_by"], site.turn(turn_id)["agent_version"]) == (None, None)
    site.finish(site.claim("s"))
    site.serve(["later", "later"])
    assert (site.turn(turn_id)["served_by"], site.turn(turn_id)["agent_version"]) == ("rules", "v1")
