import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.manual.test_manual import read
from tests.support.model_server import ModelServer, calls, fail, say

ROOT = Path(__file__).parents[2]
CHAT = """
import sys
from turnlane.sdk import AgentHarness

harness = AgentHarness(config="turnlane.toml")
for text in sys.argv[1:]:
    print(harness.chat("s", text))
"""


def python(folder, *arguments, **env):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def example(tmp_path):
    return lambda name: shutil.copytree(ROOT / "examples" / name, tmp_path / name)


def test_the_refund_is_paid_once_though_the_model_fails_and_asks_twice(example):
    folder = example("refund_tool")
    refund = calls(("refund", {"order_id": "A-1001"}))
    with ModelServer() as server:
        server.script(refund, fail(503, headers={"Retry-After": 0}), refund, say("Refunded."))
        assert python(folder, "-c", CHAT, "Refund A-1001", OPENAI_BASE_URL=server.url) == "Refunded.\n"
    with closing(sqlite3.connect(folder / "ledger.db")) as ledger:
        assert ledger.execute("SELECT order_id, cents FROM refunds").fetchall() == [("A-1001", 4200)]


def test_the_unit_testing_example_passes(example):
    output = python(example("unit_testing"), "-m", "pytest", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "3 passed" in output


@pytest.mark.slow
@pytest.mark.parametrize("page", ["agents.md", "memory.md#the-history", "testing.md#the-harness"])
def test_the_examples_in_the_docs_run(page, tmp_path):
    text = read(f"docs/{page}")
    # A block that begins with a file's name is that file. The others are run in order.
    script = ""
    for language, code in re.findall(r"```(python|toml)\n(.*?)```", text, re.DOTALL):
        if named := re.match(r"# (\w+\.(py|toml))\n", code):
            (tmp_path / named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            script += code
    assert "assert" in script
    # This loads every agent of the page, and so checks its settings and tools. It sends no request.
    script += "from turnlane.engines.run import *; from turnlane.config.agents_file import *\n"
    script += "AgentRunner(load_config(None))"
    python(tmp_path, "-c", script, OPENAI_API_KEY="stand-in", DEDALUS_API_KEY="stand-in")
