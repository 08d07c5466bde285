"""The list of sessions: across scopes, searched, and longer than a page."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.api import Api, ok, path, unique
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_staff_see_all_scopes_until_they_choose_one(console, page, stack, scope):
    name = unique()
    for own in ("", f"{scope}1", f"{scope}2"):
        with stack.client(Turnlane_Scope=quote(own, safe="")) as http:
            Api(stack, http).append(name, f"For [{own}]", wait=60)
    page.goto(f"{stack.url}/console#/sessions?id={name}")
    expect(page.locator("td[data-label=Scope]")).to_have_text([f"{scope}2", f"{scope}1", "none"])

    page.get_by_role("link", name=name).nth(1).click()
    console.shows_messages([f"For [{scope}1]"])
    page.get_by_role("navigation").get_by_role("link", name="Sessions").click()
    expect(page.get_by_role("link", name=name)).to_have_count(3)

    console.button("Scope: all").click()
    page.get_by_role("textbox", name="Scope").fill(scope)
    expect(page.locator(".scopes a span")).to_have_text([f"{scope}1", f"{scope}2"])
    page.locator(".scopes a").last.click()
    console.lists([name])
    console.button(f"Scope: {scope}2").click()
    page.get_by_role("link", name="All scopes").click()
    expect(page.get_by_role("link", name=name)).to_have_count(3)


def test_a_search_marks_the_words_and_shows_markup_as_text(console, page, api):
    said = "😀 <img src=x onerror=alert(1)> 我要退款 <b>refunds</b>"
    api.append("wanted", said, "user", wait=60)
    api.append("other", "No refund here", "user", wait=60)
    console.open("sessions")
    wait_until(lambda: ok(api.http.get("/v1/sessions?q=退款"))["data"])
    page.get_by_label("Search what was said").fill("退款 refund")
    console.lists(["wanted"])
    expect(page.locator(".found")).to_have_text(f"Customer: {said}")
    expect(page.locator(".found mark")).to_have_text(["退款", "refunds"])


def test_the_queue_shows_a_failed_response_of_any_scope(console, page, api, stack, scope):
    api.http.post("/v1/responses", json={"model": "scripted", "input": "raise card expired"})
    page.goto(f"{stack.url}/console#/queue")
    row = page.locator("tr", has_text=scope)
    expect(row).to_contain_text("card expired")
    row.get_by_role("link").first.click()
    console.shows_messages(["raise card expired"])
    console.button("Erase").click()
    expect(page.locator("dialog")).to_contain_text("The responses that branched from it are erased too.")


def test_metadata_is_searched_by_several_pairs(console, page, api):
    api.patch("both", metadata={"plan": "pro", "city": "New York, NY"})
    api.patch("one", metadata={"plan": "pro", "city": "Oslo"})
    console.open("sessions", metadata="city=New York, NY, plan=pro")
    console.lists(["both"])
    page.get_by_label("Metadata, such as").fill("plan=pro city=Oslo")
    console.lists(["one"])


def test_a_long_list_stays_current_and_outlives_its_last_row(console, page, api):
    names = [f"s{number:02}" for number in range(53)]
    ok(
        api.http.post(
            "/v1/import",
            json={
                "conversations": [
                    {"id": name, "messages": [{"role": "user", "content": "hi"}]} for name in names
                ]
            },
        )
    )
    console.open("sessions")
    console.lists(names[:2:-1])
    ok(api.http.delete(path(names.pop(3))))
    console.button("Show more").click()
    console.lists(names[::-1])
    api.patch(names[0], metadata={})
    console.lists([names[0], *names[:0:-1]])
