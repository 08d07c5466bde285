import sys

import psutil
import pytest

from tests.running.project import child_of
from tests.support.waiting import wait_until
from turnlane.cli.embedded.reload import _affects, watch_agents
from turnlane.client.running import find_server
from turnlane.sdk import Client

CONFIG = 'default_agent = "mine"\n[agents.mine]\nengine = "python"\ntarget = "agent:reply"\n'
AGENT = """
import pathlib, time
from words import WORD

pathlib.Path("written_at_import.py").write_text("")

def reply(turn):
    pathlib.Path("written_by_a_tool.py").write_text(turn.text)
    while turn.text == "wait" and not pathlib.Path("go").exists():
        time.sleep(0.05)
    return WORD
"""
RESTARTING = "Restarting web and workers"
REFUSED = "Not reloading"


def save(up, path, text, outcome):
    before = up.log().count(outcome)
    path.write_text(text)
    up.wait_until(lambda: up.log().count(outcome) > before)


def start(project, **env):
    for name, text in {"turnlane.toml": CONFIG, "agent.py": AGENT, "words.py": "WORD = 'one'"}.items():
        (project.folder / name).write_text(text)
    return project.up("--reload", **env)


def reload(up, path, text):
    old = [child_of(up, "web"), child_of(up, "worker")]
    save(up, path, text, RESTARTING)
    up.wait_until(lambda: not any(map(psutil.Process.is_running, old)))


@pytest.mark.slow
def test_a_save_restarts_web_and_workers_only_and_loses_no_turn(project):
    up = start(project, TURNLANE_DRAIN_SECONDS="1")
    servers = [child_of(up, "postgres"), child_of(up, "redis-server")]
    with Client(*find_server(project.settings)) as client:
        running, queued = client.submit("alice", "wait"), client.submit("alice", "next")
        up.wait_until((project.folder / "written_by_a_tool.py").exists)
        reload(up, project.folder / "words.py", "WORD = 'second'")
        up.wait_until(project.is_ready)
        (project.folder / "go").touch()
        assert {client.wait(turn, timeout=90).output_text for turn in (running, queued)} == {"second"}

        reload(up, project.folder / "turnlane.toml", CONFIG + '[agents.added]\nengine = "rules-en"')
        up.wait_until(project.is_ready)
        assert "Bob" in client.chat("bob", "My name is Bob", agent="added", timeout=90)
    assert all(server.is_running() for server in servers)
    assert up.log().count(RESTARTING) == 2 and "exited with status" not in up.log()
    up.terminate()
    assert up.wait(60) == 0


@pytest.mark.slow
def test_a_broken_save_is_shown_and_the_next_good_one_is_loaded(project):
    up = start(project)
    assert project.say("hi") == "one"
    save(up, project.folder / "turnlane.toml", "[agents", REFUSED)
    assert "not valid TOML" in up.log()
    (project.folder / "words.py").write_text("WORD = (")
    save(up, project.folder / "turnlane.toml", CONFIG, REFUSED)
    assert "SyntaxError" in up.log()
    assert project.say("hi") == "one"

    child_of(up, "worker").kill()
    up.wait_until(lambda: "turnlane worker exited with status 2" in up.log())
    (project.folder / "words.py").write_text("import time\nopen('hanging', 'w')\ntime.sleep(600)")
    up.wait_until((project.folder / "hanging").exists)
    web = child_of(up, "web")
    save(up, project.folder / "words.py", "WORD = 'mended'", RESTARTING)
    up.wait_until(lambda: not web.is_running() and project.is_ready())
    assert project.say("hi") == "mended"


@pytest.mark.parametrize(
    ("changed", "counts"),
    [
        ("turnlane.toml", True),
        ("agent.py", True),
        ("src/shop/__init__.py", True),
        ("src/shop/prices.py", True),
        ("lazy.py", True),
        ("deleted.py", True),
        ("notes.txt", False),
        ("written.py", False),
        ("prices.json", False),
        ("__pycache__/agent.cpython-311.pyc", False),
        (".turnlane/postgres.log", False),
        (".venv/lib/agent.py", False),
        ("env/lib/site-packages/lazy.py", False),
    ],
)
def test_only_the_agents_file_and_the_code_that_it_imports_count(tmp_path, changed, counts):
    files = {
        changed: "",
        "turnlane.toml": CONFIG,
        "agent.py": "import deleted\nfrom shop import (\n    prices,\n)\nopen('written.py', 'w')\nbroken(",
        "src/shop/prices.py": "import agent\ndef price():\n    from lazy import table",
    }
    files.pop("deleted.py", None)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _affects(tmp_path / "turnlane.toml", {tmp_path / changed}) is counts


def test_the_watch_outlasts_an_odd_file_name_and_sees_a_new_agents_file(tmp_path):
    changes = watch_agents(tmp_path / "turnlane.toml")
    next(changes)
    (tmp_path / ("\udcff" if sys.platform == "linux" else "macOS allows only UTF-8")).touch()
    assert not next(changes)
    wait_until(lambda: (tmp_path / "turnlane.toml").write_text(CONFIG) and next(changes))
