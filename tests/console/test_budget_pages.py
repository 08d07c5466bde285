import pytest
from playwright.sync_api import expect

from tests.support.api import ok

pytestmark = pytest.mark.slow

CONFIG = 'default_agent = "spender"\n[agents.spender]\nengine = "python"\ntarget = "spender:reply"'
SPENDER = """
def reply(turn):
    turn.add_usage("house-model", 400_000, 0)
    return "Done."
"""


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack(CONFIG, {"spender.py": SPENDER}, workers=0)


def test_a_turn_that_waits_for_the_budget_and_an_estimate_are_shown(console, page, api, stack):
    stack.cli("tenants", "set", "default", "--budget", "1", check=True)
    _, waiting = (api.submit("s", text) for text in ("one", "two"))
    stack.start_worker()
    api.until(waiting, waiting_for="budget")
    assert ok(api.http.get("/v1/usage/budget"))["estimated"] == 2

    console.open("sessions", "s")
    expect(page.locator("main")).to_contain_text("waiting for the tenant's budget")
    for section in ("sessions", "queue", "playground", "usage"):
        console.open(section)
        expect(page.locator(".budget")).to_contain_text("budget of $1.00 is used up")
    expect(page.locator(".tiles")).to_contain_text("$2.00 is an estimate")
    stack.sql("UPDATE tenants SET budget = 100")
    expect(page.locator(".budget")).to_be_hidden()
