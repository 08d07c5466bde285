"""The reference pages' examples run, and what the pages point to exists."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import reference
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
def shell(make_module_stack):
    stack = make_module_stack()
    programs = Path(sys.executable).parent
    env = stack.env | {"PATH": f"{programs}:{os.environ['PATH']}"}

    def run(script, input=""):
        command = ["bash", "-ec", script.replace(".venv/bin/", "")]
        done = subprocess.run(command, cwd=stack.folder, env=env, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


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
