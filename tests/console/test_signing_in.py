import pytest
from playwright.sync_api import expect

from tests.support.api import Api, unique
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_the_link_signs_in_and_leaves_the_key_in_no_address(page, stack):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{stack.url}/console#key={stack.key}")
    expect(page.get_by_role("heading", name="Inbox", exact=True)).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="Inbox", exact=True)).to_be_visible()

    history = page.evaluate("navigation.entries().map((entry) => entry.url)")
    assert stack.key not in " ".join([*history, *asked, stack.logs()])
    assert all(url.startswith(stack.url) for url in asked)


def test_a_wrong_key_is_explained_and_signing_out_forgets_the_right_one(page, stack):
    page.goto(f"{stack.url}/console/")
    sign_in(page, "钥匙")
    expect(page.get_by_role("alert")).to_contain_text("not an API key")
    sign_in(page, "tl_wrong")
    refusal = stack.http.get("/v1/status", headers={"Authorization": "Bearer tl_wrong"}).json()
    expect(page.get_by_role("alert")).to_have_text(refusal["error"]["message"])

    sign_in(page, f" {stack.key} ")
    expect(page.get_by_role("heading", name="Inbox", exact=True)).to_be_visible()
    assert page.evaluate("localStorage.length") == 0
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_tenant_sees_only_its_own_sessions_and_no_cluster(page, stack, other_tenants_key):
    theirs = unique()
    Api(stack).patch(theirs)
    with stack.client(other_tenants_key) as http:
        Api(stack, http).patch("ours")

    page.goto(f"{stack.url}/console#/sessions")
    sign_in(page, other_tenants_key)
    expect(page.locator("td:first-child")).to_have_text(["ours"])
    expect(page.get_by_role("link", name="Cluster")).to_have_count(0)
    page.goto(f"{stack.url}/console#/sessions/{theirs}")
    expect(page.get_by_text("There is no such session")).to_be_visible()
    page.goto(f"{stack.url}/console#/cluster")
    expect(page.get_by_text("This page needs an operator key")).to_be_visible()


def test_the_policy_allows_nothing_inline_or_from_outside(stack):
    policy = stack.http.get("/console").headers["Content-Security-Policy"]
    sources = {source for directive in policy.split("; ") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'")
    # Attachments are fetched with the key, and shown from memory.
    assert sources == {"'none'", "'self'", "'script'", "blob:"}
    assert "script-src 'self';" in policy
    assert stack.http.get("/console/..%2Froutes.py").status_code == 404


def test_a_revoked_key_signs_the_console_out(page, stack):
    page.goto(f"{stack.url}/console#key={stack.new_key('leaver')}")
    expect(page.get_by_text("Nobody is waiting")).to_be_visible()
    stack.sql("UPDATE api_keys SET revoked_at = now() WHERE tenant = 'leaver'")
    expect(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("localStorage['turnlane.key']") is None


def stored(page):
    return page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_signing_out_reaches_every_tab_and_removes_its_drafts(page, stack):
    address = f"{stack.url}/console#/playground?session=drafted"
    tabs = [page, page.context.new_page(), away := page.context.new_page()]
    for tab in tabs:
        tab.goto(address)
        sign_in(tab, stack.key)
        tab.locator("textarea").fill("card 4242")
    away.goto(f"{stack.url}/healthz")

    page.get_by_role("button", name="Sign out").click()
    away.goto(address)
    for tab in tabs:
        expect(tab.get_by_label("API key")).to_be_visible()
        assert "4242" not in stored(tab)
        assert stack.key not in stored(tab)
    sign_in(page, stack.key)
    expect(page.locator("textarea")).to_have_value("")
    page.reload()
    expect(page.locator("textarea")).to_be_visible()


def test_a_link_changes_a_tabs_key_only_if_asked_and_drafts_stay_with_their_tenant(
    page, stack, other_tenants_key
):
    tenant, address = page.locator(".tenant"), f"{stack.url}/console#/playground?session=drafted"
    page.goto(f"{stack.url}/console#key={stack.key}")
    expect(tenant).to_contain_text("default")
    page.goto(address)
    expect(page.get_by_role("link", name="drafted")).to_be_visible()
    page.locator("textarea").fill("card 4242")

    second = page.context.new_page()
    second.goto(f"{stack.url}/console#key={other_tenants_key}")
    expect(second.get_by_text("Only this tab uses the link's key")).to_be_visible()
    expect(second.locator(".tenant")).to_contain_text("acme")
    page.reload()
    expect(tenant).to_contain_text("default")
    expect(page.locator("textarea")).to_have_value("card 4242")

    page.goto(f"{stack.url}/console#key=tl_wrong")
    expect(page.get_by_text("The link's key was not used")).to_be_visible()
    for answer, then in (("Keep my key", "default"), ("Use the link's key", "acme")):
        expect(tenant).to_contain_text("default")
        page.goto(f"{stack.url}/console#key={other_tenants_key}")
        page.get_by_role("button", name=answer).click()
        page.reload()
        expect(tenant).to_contain_text(then)
    page.goto(address)
    expect(page.get_by_role("link", name="drafted")).to_be_visible()
    expect(page.locator("textarea")).to_have_value("")


def test_erasing_a_session_removes_its_drafts_from_every_tab(console, page, api):
    other = page.context.new_page()
    for session in ("erased", "erased/2"):
        api.patch(session)
        other.goto(console.address("playground", session=session))
        expect(other.get_by_role("link", name=session, exact=True)).to_be_visible()
        other.locator("textarea").fill(f"draft of {session}.")
    console.open("sessions", "erased")
    page.locator("textarea").fill("draft of erased.")
    console.button("Erase").click()
    console.button("Erase for good").click()
    wait_until(lambda: "draft of erased." not in stored(page) + stored(other))
    assert "draft of erased/2." in stored(other)


def test_a_link_replaces_a_key_that_no_longer_works(page, stack):
    page.goto(f"{stack.url}/healthz")
    page.evaluate("localStorage['turnlane.key'] = sessionStorage['turnlane.key'] = 'tl_old'")
    page.goto(f"{stack.url}/console#key={stack.key}")
    expect(page.get_by_role("heading", name="Inbox", exact=True)).to_be_visible()
    assert "tl_old" not in stored(page)
