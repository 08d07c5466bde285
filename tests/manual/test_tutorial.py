"""Follows the tutorial as a reader does: saves each block to its file, and compares what `try.py` prints."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

from tests.manual.test_manual import ROOT
from tests.support.model_server import ModelServer, calls, say
from tests.support.waiting import wait_until
from turnlane.sdk import AgentHarness

ASK_A_MODEL = """
from turnlane.sdk import AgentHarness

bot = AgentHarness(config="turnlane.toml", scope="customer-1")
print(bot.chat("chat", "Please refund A-1003"), bot.decide(bot.approvals()[0], True))
"""


def save(folder, block):
    heading, _, code = block.partition("\n")
    name, _, how = heading.removeprefix("# ").partition(": ")
    file = folder / name
    if how == "add at the end":
        code = f"{file.read_text()}\n\n{code}"
    elif how:
        verb, function = re.fullmatch(r"(add at the top of|replace) (\w+)\(\)", how).groups()
        lines = file.read_text().splitlines(keepends=True)
        [old] = [node for node in ast.parse("".join(lines)).body if getattr(node, "name", "") == function]
        place = slice(old.lineno - 1, old.end_lineno) if verb == "replace" else slice(old.lineno, old.lineno)
        lines[place] = [code]
        code = "".join(lines)
    file.write_text(code)
    return name


def read_sections():
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    sections = (
        re.findall(r"^```(?:python|toml|text)\n(.*?)^```", section, re.M | re.S)
        for section in re.split(r"^##+ ", page, flags=re.M)
    )
    return [blocks for blocks in sections if blocks]


def python(stack, *args, **env):
    """Restarts a worker that dies meanwhile, as `turnlane up` does."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [sys.executable, *args], cwd=stack.folder, env=stack.env | env, **options
    ) as script:

        def has_ended():
            if not stack.workers[-1].alive:
                stack.start_worker()
            return script.poll() is not None

        try:
            wait_until(has_ended)
        finally:
            script.kill()
        return script.stdout.read()


@pytest.mark.slow
def test_every_step_of_the_tutorial_does_what_the_page_shows(make_stack, tmp_path):
    *steps, [unit_test], [with_model] = read_sections()
    assert len(steps) == 5
    draft, scripts = tmp_path / "draft", []
    draft.mkdir()
    for number, (*blocks, printed) in enumerate(steps):
        for block in blocks:
            save(draft, block)
        AgentHarness(config=shutil.copytree(draft, tmp_path / f"step-{number}") / "turnlane.toml")
        scripts.append(((draft / "try.py").read_text(), printed))

    # Each step has loaded by itself. Steps only add to the bot, so one server with the last runs all the scripts.
    stack = make_stack(files={file.name: file.read_text() for file in draft.iterdir()})
    for script, printed in scripts:
        assert python(stack, "-c", script) == printed

    name = save(stack.folder, unit_test)
    assert "1 passed" in python(stack, "-m", "pytest", name, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    with ModelServer() as model:
        save(stack.folder, with_model.replace("\nmodel =", f'\nbase_url = "{model.url}"\nmodel ='))
        model.script(calls(("refund", {"order_id": "A-1003"})), say("Asked."), say("Paid."))
        assert python(stack, "-c", ASK_A_MODEL).endswith("Asked. Paid.\n")
        assert model.requests[-1].messages[-1]["content"] == "Refunded 480.00 euros for A-1003."
