import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_it_shows_who_read_and_paused_a_session_and_filters(page, console, api):
    api.chat("<b>s</b>", "Hello.")
    console.open("sessions", "<b>s</b>")
    console.button("Pause the agent").click()
    expect(console.button("Resume the agent")).to_be_visible()
    console.open("audit")
    expect(page.locator("tr", has_text="session.read").first).to_contain_text("<b>s</b>")
    page.get_by_label("Action").fill("session.paused")
    console.button("Filter").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("environment")
