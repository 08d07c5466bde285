import pytest
from playwright.sync_api import expect

from tests.console.conftest import Console
from tests.front_ends.conftest import front_end_stack, shop  # noqa: F401
from tests.support.api import ok, unique

# ruff: noqa: F811
pytestmark = pytest.mark.slow


@pytest.fixture
def console(page, shop):
    page.context.add_init_script(f"sessionStorage['turnlane.key'] = '{shop.stack.key}'")
    return Console(page, shop.stack, "")


def test_the_playground_answers_with_a_button_and_with_json(page, console, shop):
    shop.run(session := unique(), "Book.", agent="asking")
    console.open("playground", session=session)
    console.button("Aisle").click()
    expect(page.locator(".bubble .text").last).to_have_text('{"meals":[1,2]}')
    expect(console.button("Aisle")).to_have_count(0)
    console.button("Answer with JSON…").click()
    for text, problem in (("{meal", "must be JSON"), ("12345678901234567890", "would round")):
        page.get_by_role("textbox", name="Answer").fill(text)
        console.button("Answer", "dialog").click()
        expect(page.locator("dialog")).to_contain_text(problem)
    page.get_by_role("textbox", name="Answer").fill('{"n": 1}')
    console.button("Answer", "dialog").click()
    expect(page.locator(".bubble .text").last).to_have_text('Booked ["Aisle", {"n": 1}]')
    expect(page.locator(".question")).to_have_count(0)


def test_staff_confirm_before_they_answer_for_a_customer_and_cannot_answer_late(page, console, shop):
    shop.run(session := unique(), "Book.", agent="asking")
    console.open("sessions", session)
    console.button("Window").click()
    expect(page.locator("dialog")).to_contain_text("stored as the customer's own answer")
    shop.run(session, "Aisle")
    console.button("Answer", "dialog").click()
    expect(page.locator("dialog")).to_contain_text("That question is not open")
    assert len(shop.turns(session)) == 2


def test_staff_approve_with_other_arguments_and_both_are_shown(page, console, shop):
    [approval] = shop.run(session := unique(), "call close A", agent="shop")["approvals"]
    console.open("sessions", session)
    console.button("Approve", "aside").click()
    console.button("Change the arguments").click()
    page.get_by_label("Approve with").fill("[]")
    console.button("Approve", "dialog").click()
    expect(page.locator("dialog")).to_contain_text("must be a JSON object")
    page.get_by_label("Approve with").fill('{"order": "B"}')
    console.button("Approve", "dialog").click()
    expect(page.locator("aside .edited pre")).to_have_text(['{ "order": "A" }', '{ "order": "B" }'])
    expect(page.locator(".bubble .text").last).to_contain_text("closed B")
    assert ok(shop.http.get(f"/v1/approvals/{approval['id']}"))["approved_arguments"] == {"order": "B"}
    console.open("approvals", show="approved")
    expect(page.locator("tr", has_text=session).locator("pre")).to_have_count(2)
