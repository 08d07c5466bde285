"""The README's and the reference pages' examples run, and what the pages point to exists."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import reference
from tests.support.model_server import ModelServer, calls, say
from turnlane.config.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def read(page):
    """The text of a page, or of one of its main sections, as in `docs/tools.md#approvals`."""
    path, _, anchor = page.partition("#")
    text = (ROOT / path).read_text(encoding="utf-8")
    if anchor:
        [text] = [part for part in text.split("\n## ") if anchor_of(part.partition("\n")[0]) == anchor]
    return text


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.M | re.S)


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def shell(make_module_stack, model):
    stack = make_module_stack(
        blocks("README.md", "toml")[0],
        {"shop_graph.py": blocks("README.md", "python")[0]},
        env={"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "stand-in"},
    )
    shutil.copytree(ROOT / "examples" / "conversations", stack.folder / "examples" / "conversations")
    programs = Path(sys.executable).parent
    env = stack.env | {"PATH": f"{programs}:{os.environ['PATH']}"}

    def run(script, input=""):
        command = ["bash", "-ec", script.replace(".venv/bin/", "")]
        done = subprocess.run(command, cwd=stack.folder, env=env, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.slow
def test_the_readmes_examples_work(shell, model):
    command, said, reply = blocks("README.md", "console")[0].splitlines()
    assert shell(command.removeprefix("$ "), input=said.removeprefix("> ")).strip() == reply
    model.script(calls(("refund", {"order": "A7"})), say("I have asked."), say("It is paid."))
    assert shell("python -", input=blocks("README.md", "python")[1]) == "I have asked.\nIt is paid.\n"
    assert model.requests[-1].body["messages"][-1]["content"] == "Refunded A7."
    assert "report.html" in shell(blocks("README.md", "sh")[1] + "ls").split()


@pytest.mark.slow
def test_the_reference_pages_examples_work(shell):
    assert "Hello Alice!" in shell(blocks("docs/http-api.md", "sh")[0])
    assert "whsec_" in shell(blocks("docs/security.md", "sh")[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in map(anchor_of, headings)


def test_every_setting_is_documented():
    page = read("docs/running.md#settings")
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.reference(), "Run `make reference`."


def test_every_promise_names_a_test_that_exists():
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "promises.md").read_text(encoding="utf-8"))
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/*/test_*.py"))
    assert len(named) >= len(re.findall(r"^\d+\. ", read("docs/promises.md"), re.M)) > 0
    assert [name for name in named if f"def {name}(" not in source] == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
