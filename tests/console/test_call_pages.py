import pytest
from playwright.sync_api import expect

from tests.approvals.conftest import desk, desk_stack  # noqa: F401
from tests.console.conftest import Console

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


def signed_in(page, desk, role):  # noqa: F811
    key = desk.stack.new_key("default", role)
    page.context.add_init_script(f"sessionStorage['turnlane.key'] = '{key}'")
    return Console(page, desk.stack, desk.scope)


def resolve(console, outcome, note=""):
    expect(console.page.locator("dialog")).to_contain_text("at_most_once = false")
    console.page.locator("dialog select").select_option(label=outcome)
    console.page.get_by_label("Note").fill(note)
    console.button("Resolve", "dialog").click()
    expect(console.page.locator("dialog")).to_have_count(0)


def test_staff_resolve_unknown_calls_from_the_list_the_session_and_its_diagnosis(page, desk):  # noqa: F811
    desk.do(*(desk.call("wire", payee=name) for name in (MARKUP, "bo", "cy")), agent="wiring")
    console = signed_in(page, desk, "support")
    page.goto(f"{desk.stack.url}/console#/approvals?show=unknown")
    rows = page.locator("tr", has_text=desk.id)
    expect(rows).to_have_count(3)
    rows.filter(has_text=MARKUP).get_by_role("button").click()
    resolve(console, "It took effect", MARKUP)
    expect(rows).to_have_count(2)

    console.open("sessions", desk.id)
    expect(page.locator(".top-bar a:has-text('Approvals') .count")).to_have_text("2")
    expect(page.locator(".chat")).to_contain_text(f'Their note: "{MARKUP}"')
    expect(page.locator("main img")).to_have_count(0)
    page.locator(".unknown-call", has_text='"bo"').get_by_role("button").click()
    resolve(console, "It did not take effect")
    expect(console.button("Resolve…", ".diagnosis")).to_have_count(1)
    console.button("Resolve…", ".diagnosis").click()
    resolve(console, "It took effect")
    expect(page.locator(".unknown-call")).to_have_count(0)
    expect(page.locator(".top-bar a:has-text('Approvals') .count")).to_be_hidden()
    statuses = {call.arguments["payee"]: call.status for call in desk.client.calls.list()}
    assert statuses == {MARKUP: "succeeded", "bo": "not_made", "cy": "succeeded"}


def test_only_a_call_that_succeeded_looks_paid_and_a_read_key_resolves_nothing(page, desk):  # noqa: F811
    desk.outcome(desk.ask(agent="wiring"))
    desk.outcome(desk.do(desk.call("wire", payee="large"))["approvals"][0])
    (call,) = desk.client.calls.list(status="unknown")
    desk.wait({"id": desk.client.calls.resolve(call, False).resolution.turn_id})
    desk.outcome(desk.do(desk.call("wire", payee="large too"))["approvals"][0])
    console = signed_in(page, desk, "read")
    shown = ["approved, unknown", "approved, not made", "approved, succeeded"]

    console.open("approvals", show="approved")
    expect(page.locator("td .badge")).to_have_text(shown)
    expect(page.locator("td .badge.good")).to_have_text(shown[-1:])
    console.open("approvals", show="unknown")
    expect(page.locator("tbody")).to_contain_text("at_most_once = false")
    expect(console.button("Resolve…")).to_have_count(0)

    console.open("sessions", desk.id)
    expect(page.locator("aside :not(.item p) > .badge")).to_have_text(["unknown", *shown])
    expect(page.locator("aside .badge.good")).to_have_text(shown[-1:])
    console.says("never gave a result")
    expect(console.button("Resolve…")).to_have_count(0)
