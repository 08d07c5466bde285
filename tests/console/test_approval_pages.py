import pytest
from playwright.sync_api import expect

from tests.approvals.conftest import desk, desk_stack  # noqa: F401
from tests.console.conftest import Console

pytestmark = pytest.mark.slow


def test_the_inbox_decides_across_scopes_and_a_session_shows_what_is_to_come(page, desk):  # noqa: F811
    desk.do(desk.call(amount=900), desk.call(amount=250), ["set", "name", "<b>Ana</b>"])
    desk.schedule("Ask <i>how</i> it went", in_seconds=7200, unless_user_writes=True)
    page.context.add_init_script(f"sessionStorage['turnlane.key'] = '{desk.stack.key}'")
    console = Console(page, desk.stack, "")
    page.goto(f"{desk.stack.url}/console#/approvals")
    rows = page.locator("tr", has_text=desk.id)
    expect(rows).to_have_count(2)
    rows.filter(has_text='"amount": 250').get_by_role("button", name="Approve").click()
    page.get_by_label("Your name").fill("ben")
    console.button("Approve", "dialog").click()
    expect(rows).to_have_count(1)

    rows.get_by_role("link").click()
    expect(page.locator(".bubble .text").last).to_have_text(f"approved: refunded {desk.id}")
    console.says("Waiting for staff to approve a call")
    aside = page.locator("aside")
    for text in ("by ben", "Ask <i>how</i> it went", '"<b>Ana</b>"'):
        expect(aside).to_contain_text(text)
    assert desk.payments() == [f"{desk.id} 250"]
    console.button("Remove", "aside").first.click()
    expect(aside).not_to_contain_text("Schedules")
