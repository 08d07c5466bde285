"""One stack for all the console's tests. Each test works in a scope of its own."""

from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect

from tests.support.api import Api, unique
from tests.support.browser import browser, page  # noqa: F401


@pytest.fixture(scope="session")
def other_tenants_key(stack):
    return stack.new_key("acme")


@pytest.fixture
def scope():
    return unique("店/a&b")


@pytest.fixture
def api(stack, scope):
    with stack.client(Turnlane_Scope=quote(scope, safe="")) as http:
        yield Api(stack, http)


class Console:
    def __init__(self, page, stack, scope):  # noqa: F811
        self.page, self.stack, self.scope = page, stack, scope

    def address(self, section, item=None, **params):
        path = f"{section}/{quote(item, safe='')}" if item else section
        return f"{self.stack.url}/console#/{path}?{urlencode({'scope': self.scope, **params}, doseq=True)}"

    def open(self, *args, **params):
        failures = []
        self.page.on("requestfailed", note := lambda request: failures.append(request.failure))
        self.page.goto(self.address(*args, **params))
        self.page.remove_listener("requestfailed", note)
        # Chromium drops its requests when a network interface comes or goes, as one does in the chaos test.
        if "net::ERR_NETWORK_CHANGED" in failures:
            self.page.reload()

    def button(self, name, within="body"):
        return self.page.locator(within).get_by_role("button", name=name, exact=True)

    def send(self, text, pane=0):
        box = self.page.locator("textarea").nth(pane)
        box.fill(text)
        box.press("Enter")

    def shows_messages(self, texts, pane=0):
        expect(self.page.locator(".chat").nth(pane).locator(".bubble .text")).to_have_text(texts)

    def says(self, text):
        expect(self.page.locator(".diagnosis")).to_contain_text(text)

    def lists(self, first_cells):
        expect(self.page.locator("td:first-child")).to_have_text(first_cells)


@pytest.fixture
def console(page, stack, scope):  # noqa: F811
    """Signed in with the operator key. Anything that the security policy had to block fails the test."""
    blocked = []
    page.context.on(
        "console", lambda line: "Content Security Policy" in line.text and blocked.append(line.text)
    )
    page.context.add_init_script(
        f"if (self === top && origin !== 'null') sessionStorage['turnlane.key'] = '{stack.key}'"
    )
    yield Console(page, stack, scope)
    assert not blocked
