"""The examples on the pages about approvals, schedules and memory run as they are written."""

import subprocess
import sys

import pytest

from tests.manual.test_manual import blocks


@pytest.mark.slow
def test_the_pages_examples_work(make_stack):
    agent, deciding = blocks("docs/tools.md#approvals", "python")
    stack = make_stack(blocks("docs/tools.md#approvals", "toml")[0], {"shop.py": agent})
    script = "\n".join([deciding, *blocks("docs/background.md", "python")[:2]])
    done = subprocess.run([sys.executable, "-c", script], env=stack.env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.partition("\n")[0]) == (0, "Refunded 120 euros."), done.stderr
