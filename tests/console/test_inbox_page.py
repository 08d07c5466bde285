"""Staff with `support` keys, each in a browser of their own, work through the inbox."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.api.test_isolation import CUT_OFF
from tests.console.conftest import Console
from tests.inbox.conftest import ana  # noqa: F401
from tests.support.api import ok, path, unique
from tests.support.receiver import answer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
# ruff: noqa: F811

PHONE, DESK = {"width": 360, "height": 720}, {"width": 1280, "height": 800}


@pytest.fixture
def staff(browser, ana):
    """Signs somebody in, with the customer's scope chosen. A script error or a refused request fails the test."""
    problems = []

    def sign_in(role="support", size=DESK):
        context = contexts.enter_context(browser.new_context(viewport=size))
        context.set_default_timeout(60_000)
        context.on("weberror", lambda uncaught: problems.append(uncaught.error))
        context.on("response", lambda response: response.status == 403 and problems.append(response.url))
        key = ana.stack.new_key("default", role)
        context.add_init_script(f"if (origin !== 'null') sessionStorage['turnlane.key'] = '{key}'")
        return Console(context.new_page(), ana.stack, ana.http.headers["Turnlane-Scope"])

    with ExitStack() as contexts:
        yield sign_in
    assert not problems


def give_name(console, name):
    console.page.get_by_label("Your name").fill(name)
    console.page.keyboard.press("Enter")


def fits(console):
    return console.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_a_customer_goes_from_the_agent_to_a_person_and_back(staff, ana, size):
    ben, cy = staff(size=size), staff(size=size)
    ben.page.goto(ana.stack.url)
    expect(ben.page.get_by_role("heading", name="Inbox")).to_be_visible()
    for each in (ben, cy):
        each.open("inbox")
        expect(each.page.get_by_text("Nobody is waiting")).to_be_visible()

    ana.say("human <b>The lid</b> is broken")
    for each in (ben, cy):
        expect(each.page.locator(".item")).to_contain_text("Handover <b>The lid</b> is broken")
        each.button("Take").click()
    give_name(ben, "Ben")
    expect(ben.page.locator(".assignee")).to_have_text("With Ben")
    give_name(cy, "Cy")
    expect(cy.page.get_by_role("alert")).to_have_text("Ben has this item already.")
    cy.button("Cancel", "dialog").click()
    expect(cy.button("Take over")).to_be_visible()
    expect(cy.page.locator(".top-bar a", has_text="Inbox")).to_have_text("Inbox1")
    assert fits(ben) and fits(cy)

    ben.button("Reply…").click()
    ben.send("Ben here. A new lid is on its way.")
    expect(cy.page.get_by_text("Nobody is waiting")).to_be_visible()
    ana.say("Thanks! When are you open?")
    expect(ben.page.locator("dialog .bubble .text").last).to_have_text("Thanks! When are you open?")
    expect(cy.page.locator(".assignee")).to_have_text("With Ben")
    expect(ben.button("Send")).to_be_in_viewport(ratio=1)

    ben.button("Hand back to the agent", "dialog").click()
    expect(ben.page.locator("dialog .bubble .text").last).to_have_text("Re: Thanks! When are you open?")
    expect(cy.page.get_by_text("Nobody is waiting")).to_be_visible()
    assert ana.heard()[1:] == ["Ben here. A new lid is on its way.", "Re: Thanks! When are you open?"]
    assert not ana.session(ana.id)["paused"]


def test_each_kind_of_item_is_dealt_with_in_place(staff, ana):
    def another():
        ana.id = unique()

    ana.fail("Do you sell samovars?")
    another()
    ana.say("refund A7")
    another()
    ana.stack.sql(
        CUT_OFF, {"id": unique("step"), "turn": ana.say("hi")["id"], "tool": "pay", "session": ana.id}
    )
    another()
    ana.heard()
    ana.receiver.script(answer(410))
    ana.say("Is it in stock?")
    wait_until(lambda: "failed_delivery" in ana.kinds())
    another()
    ana.say("human The customer wants to speak to a manager.")
    ana.say("Hello? Is anyone there?")
    ben, items = staff(), lambda count: expect(ben.page.locator(".item")).to_have_count(count)
    ben.open("inbox")
    items(6)
    ben.open("sessions", ana.id)
    expect(ben.page.locator("aside .item")).to_have_count(2)
    ben.open("inbox")

    ben.button("Dismiss", "[data-kind=failed_turn]").click()
    items(5)
    ben.page.get_by_role("link", name="Dismissed").click()
    ben.button("Put back").click()
    items(0)
    ben.open("inbox")
    for left, label in ((5, "Retry"), (4, "Resend"), (2, "Let the agent answer")):
        ben.button(label).click()
        items(left)
    ben.button("Approve").click()
    ben.button("Approve", "dialog").click()
    items(1)
    ben.button("Resolve…").click()
    ben.page.locator("dialog select").select_option("yes")
    ben.button("Resolve", "dialog").click()
    expect(ben.page.get_by_text("Nobody is waiting")).to_be_visible()


def test_a_delayed_message_is_tried_now(staff, ana):
    ana.switch("down")
    turn = ana.send("Anybody there?")
    ben = staff()
    ben.open("inbox")
    expect(ben.page.locator(".item")).to_contain_text("The agent has failed, and will try again.")
    ana.switch("down", on=False)
    ben.button("Try now").click()
    assert ana.wait(turn)["status"] == "completed"
    expect(ben.page.get_by_text("Nobody is waiting")).to_be_visible()


@pytest.mark.parametrize("second", ["Approve", "Deny"])
def test_the_second_person_to_decide_is_told_who_did_and_what(staff, ana, second):
    ana.say("refund A7")
    ben, cy = staff(), staff()
    for each, verb, reason in ((ben, "Approve", "It broke"), (cy, second, "Too late")):
        each.open("inbox")
        each.button(verb).click()
        each.page.get_by_label("Reason").fill(reason)
    give_name(ben, "Ben")
    expect(ben.page.locator("dialog")).to_have_count(0)
    give_name(cy, "Cy")
    expect(cy.page.get_by_role("alert")).to_contain_text(
        "Ben has approved this call already, with the reason “It broke”"
    )
    expect(cy.page.get_by_label("Reason")).to_have_value("Too late")


def test_approving_in_a_paused_session_says_so_and_offers_the_reply(staff, ana):
    ana.say("refund A7")
    ana.pause()
    ben = staff()
    ben.open("inbox")
    ben.button("Approve").click()
    expect(ben.page.locator("dialog")).to_contain_text("the agent will not tell the customer")
    ben.button("Approve", "dialog").click()
    expect(ben.page.get_by_label("Reply as a person")).to_be_focused()
    ben.send("Refunded.")
    wait_until(lambda: ana.heard()[1:] == ["Refunded."])
    assert ana.acts() == ["refund A7"] and ana.inbox() == []


def test_a_draft_is_kept_across_pages_and_a_withdrawn_reply_has_no_retry(staff, ana):
    ana.fail("Hello?")
    ben = staff()
    ben.open("inbox")
    ben.button("Reply…").click()
    ben.page.keyboard.type("For another")
    ben.page.locator("dialog").get_by_role("link").click()
    box = ben.page.locator("main").get_by_label("Reply as a person")
    expect(box).to_have_value("For another")
    box.fill("For another customer")
    ben.page.get_by_role("navigation").get_by_role("link", name="Sessions").click()
    ben.page.get_by_role("link", name=ana.id).click()
    expect(box).to_have_value("For another customer")
    for leave in (lambda: ben.open("queue"), lambda: ben.page.goto(f"{ana.stack.url}/healthz")):
        leave()
        ben.page.go_back()
        expect(box).to_have_value("For another customer")

    ana.hold("Anyone?")
    box.press("Enter")
    ben.button("Cancel", ".turn[data-status=queued]").click()
    ana.switch("go")
    withdrawn = ben.page.locator(".turn", has_text="withdrawn, and not sent")
    expect(withdrawn).to_be_visible()
    ben.says("An earlier message was never answered")
    expect(withdrawn.get_by_role("button", name="Retry")).to_have_count(0)
    expect(ben.button("Retry", ".diagnosis")).to_have_count(0)


def test_a_reply_that_is_confirmed_late_does_not_wipe_the_next_draft(staff, ana):
    ana.say("Hello?")
    ben, held = staff(), []
    ben.page.route("**/messages", lambda route: held.append(route), times=1)
    ben.open("sessions", ana.id)
    ben.send("First")
    ben.open("queue")
    ben.open("sessions", ana.id)
    box = ben.page.get_by_label("Reply as a person")
    expect(box).to_have_value("First")
    box.fill("Second")
    held[0].continue_()
    ben.shows_messages(["Hello?", "Re: Hello?", "First"])
    ben.page.reload()
    expect(box).to_have_value("Second")


def test_a_search_hit_opens_at_its_message_however_long_the_session(staff, ana):
    def fill(count):
        said = [{"role": ("user", "assistant")[n % 2], "content": f"line {n}"} for n in range(count)]
        ok(ana.http.post(path(ana.id, "/messages"), json={"messages": said}, params={"wait": 80}))

    fill(30)
    ana.say("a samovar")
    ana.fail("a teapot")
    fill(300)
    ben = staff()
    for word in ("samovar", "teapot"):
        wait_until(lambda: ana.listed("sessions", q=word))  # noqa: B023
        ben.open("sessions", q=word)
        ben.page.get_by_role("link", name=f"Customer: a {word}").click()
        expect(ben.page.locator(".hit .text")).to_have_text(f"a {word}")
        expect(ben.page.locator(".hit")).to_be_in_viewport(ratio=1)


def test_the_fork_dialog_describes_the_point_that_the_fork_gets(staff, ana):
    ana.say("one")
    ana.fail("two")
    ana.say("three")
    dev = staff("full")
    dev.open("sessions", ana.id)
    dev.page.locator(".turn footer summary").nth(1).click()
    dev.button("Fork from here").click()
    expect(dev.page.locator("dialog dd").first).to_have_text("Re: one")
    expect(dev.page.locator("dialog")).to_contain_text("The message of turn 2")
    dev.button("Fork", "dialog").click()
    dev.shows_messages(["one", "Re: one"])


def test_the_playground_puts_a_users_approval_and_takes_the_answer(staff, ana):
    ana.say("hello")
    dev = staff("full")
    dev.open("playground", session=ana.id)
    dev.shows_messages(said := ["hello", "Re: hello"])
    dev.send("close_account A")
    dev.shows_messages(
        said := [*said, "close_account A", "Please confirm: close account (name: A). Answer yes or no."]
    )
    expect(dev.button("Yes")).to_be_visible()
    dev.button("Yes").click()
    dev.shows_messages([*said, "close_account A done"])
    expect(dev.button("Yes")).to_have_count(0)
