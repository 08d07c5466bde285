import pytest
from playwright.sync_api import expect

from tests.support.api import Api, unique

pytestmark = pytest.mark.slow


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_the_link_signs_in_and_leaves_the_key_in_no_address(page, stack):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{stack.url}/console#key={stack.key}")
    expect(page.get_by_role("heading", name="Playground")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="Playground")).to_be_visible()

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
    expect(page.get_by_role("heading", name="Playground")).to_be_visible()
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
    assert sources == {"'none'", "'self'", "'script'"}
    assert stack.http.get("/console/..%2Froutes.py").status_code == 404


def test_a_revoked_key_signs_the_console_out(page, stack):
    page.goto(f"{stack.url}/console#key={stack.new_key('leaver')}")
    expect(page.get_by_text("Say something")).to_be_visible()
    stack.sql("UPDATE api_keys SET revoked_at = now() WHERE tenant = 'leaver'")
    expect(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("localStorage['turnlane.key']") is None
