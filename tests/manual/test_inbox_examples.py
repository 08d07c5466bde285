"""The examples on the page about the inbox run as they are written."""

import subprocess
import sys

import pytest

from tests.manual.test_manual import blocks
from tests.support.api import Api
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_the_customer_goes_to_a_person_and_back(make_stack):
    agent, script = blocks("docs/inbox.md", "python")
    config = 'default_agent = "desk"\n[agents.desk]\nengine = "python"\ntarget = "desk:reply"'
    stack = make_stack(config, {"desk.py": agent})
    subprocess.run([sys.executable, "-c", script], cwd=stack.folder, env=stack.env, check=True)
    wait_until(lambda: Api(stack).texts("ana")[4:] == ["How can I help?"])
