"""The console offers what the key's role allows, and nothing that the server would refuse."""

import pytest
from playwright.sync_api import expect

from tests.api.test_isolation import ASK
from tests.support.api import ok, path, unique
from tests.support.receiver import Receiver, answer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

FOR_EVERYONE = {"Export", "Details", "Save HTML", "Save CSV", "Save JSONL", "Save as a scenario"}
FOR_SUPPORT = {"Pause the agent", "Send", "Retry", "Cancel", "Try now", "Resend", "Approve", "Deny"}
FOR_SUPPORT |= {"Take", "Dismiss", "Reply…"}


def use_key(page, stack, role):
    """A page's script runs after its context's, which stores the operator key."""
    page.add_init_script(
        f"if (self === top) sessionStorage['turnlane.key'] = '{stack.new_key('default', role)}'"
    )


@pytest.fixture
def console(console, page):
    """Any request that the server refuses fails the test."""
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    yield console
    assert refused == []


@pytest.mark.parametrize(
    ("role", "offered"), [("read", FOR_EVERYONE), ("support", FOR_EVERYONE | FOR_SUPPORT)]
)
def test_each_page_has_only_the_buttons_of_the_role(console, page, api, stack, role, offered):
    session = unique()
    with Receiver() as receiver:
        receiver.default = answer(410)
        api.chat(session, "hello", callback_url=receiver.url)
        wait_until(lambda: ok(api.http.get("/v1/deliveries?status=failed"))["data"])
    replay = ok(api.http.post("/v1/replays", json={"sessions": {}}))
    failed = api.run(session, "raise card expired")
    waiting = api.until(api.submit(session, "retry 3600"), waiting_for="retry")
    stack.sql(ASK, [unique("apr"), failed["id"], "refund", session])
    ok(api.http.put("/v1/memory/plan", json={"value": "pro"}))
    ok(api.http.post(path(session, "/schedules"), json={"event": "ping", "in_seconds": 3600}))
    ok(api.http.put("/v1/rollouts/rules-en", json={"to": "rules", "percent": 0}))

    use_key(page, stack, role)
    console.open("sessions", session)
    page.locator(".turn footer summary").first.click()
    expect(page.locator(".turn-facts .facts")).to_be_visible()
    expect(page.get_by_text("Memory of this scope")).to_be_visible()
    seen = set(page.locator("main button").all_inner_texts())
    for address, loaded in [
        (console.address("inbox"), ".item"),
        (console.address("queue"), "td:has-text('card expired')"),
        (console.address("queue", show="queued"), "td:has-text('try again')"),
        (console.address("queue", show="failed-callbacks"), "td:has-text('410')"),
        (console.address("approvals"), "td:has-text('refund')"),
        (console.address("replays"), "td progress"),
        (console.address("replays", replay["id"]), "iframe"),
        (console.address("rollouts"), "td:has-text('rules-en')"),
        (console.address("rollouts", "rules-en"), "h1 .badge"),
        (console.address("usage"), ".plot"),
        (console.address("playground"), "text=This page needs a full key"),
    ]:
        page.goto(address)
        page.wait_for_selector(loaded)
        seen |= set(page.locator("main button").all_inner_texts())
    assert seen == offered
    expect(page.locator(".top-bar .role")).to_contain_text(role)
    expect(page.locator("nav").get_by_role("link", name="Playground")).to_have_count(0)

    api.cancel(waiting)
    api.http.delete(path(session))
    stack.sql("DELETE FROM rollouts WHERE agent = 'rules-en'")


def test_a_support_key_pauses_and_its_reply_reaches_the_customer(console, page, api, stack):
    with Receiver() as receiver:
        api.chat("alice", "hello", callback_url=receiver.url)
        use_key(page, stack, "support")
        page.goto(f"{stack.url}/console")
        expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
        console.open("sessions", "alice")
        console.button("Pause the agent").click()
        expect(console.button("Resume the agent")).to_be_visible()
        console.send("Ana here")
        console.shows_messages(["hello", "0: hello", "Ana here"])
        wait_until(lambda: len(receiver.accepted()) == 2)


def test_an_empty_list_does_not_send_support_to_the_playground(console, page, stack):
    use_key(page, stack, "support")
    console.open("sessions")
    expect(page.locator(".empty")).to_contain_text("No sessions here yet")
    expect(page.locator(".empty a")).to_have_count(0)
