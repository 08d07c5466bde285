"""A real Chromium. A test module gets the fixtures with:

from tests.support.browser import browser, page  # noqa: F401
"""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_PATIENCE_MS = 60_000


# Playwright keeps an event loop running in this thread, which would break asyncio.run in later modules.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        reason = f"No Chromium on PATH (looked for {', '.join(_PROGRAMS)}). Install it to run browser tests."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page with cookies and storage of its own. An uncaught script error fails the test."""
    errors = []
    with browser.new_context() as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.on("weberror", lambda uncaught: errors.append(uncaught.error))
        yield context.new_page()
    assert not errors
