import pytest
from playwright.sync_api import expect

from tests.console.conftest import Console
from tests.tasks.test_tasks import ana  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.slow


def test_the_tree_leads_down_to_a_child_and_back_and_cancels(page, ana):
    page.context.add_init_script(f"sessionStorage['turnlane.key'] = '{ana.stack.key}'")
    console = Console(page, ana.stack, ana.scope)
    task = ana.delegate(["delegate", [["wait", ana.gate]]])
    ana.until_waiting()
    console.open("sessions", ana.id)
    expect(page.locator(".tasks .tasks a")).to_have_text("crew-hand")
    expect(page.locator(".tasks").first).to_contain_text("waits for its own tasks")
    page.locator(".tasks a").first.click()
    expect(page.locator("h1")).to_contain_text(task)
    expect(page.locator(".tasks a")).to_have_count(1)
    page.locator("aside").get_by_role("link", name=ana.id).click()
    expect(page.locator(".tasks a")).to_have_count(2)
    console.button("Cancel", "aside").first.click()
    expect(page.locator(".tasks .badge")).to_have_text(["cancelled", "cancelled"])
    expect(page.locator(".bubble .text").last).to_have_text("cancelled: None")
