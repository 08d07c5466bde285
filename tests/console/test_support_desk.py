"""What support staff do on a session's page and in the Queue, with double clicks and lost answers."""

import pytest
from playwright.sync_api import expect

from tests.console.conftest import Console
from tests.support.api import Api, config, ok, path, unique
from tests.support.receiver import ALLOW_LOOPBACK, Receiver, answer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def double_click(page, button, meanwhile):
    """The second click comes once the first has changed the page."""
    button.hover()
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        meanwhile()


def writes_of(page):
    writes = []
    page.on("request", lambda request: request.method != "GET" and writes.append(request.url.split("/")[-1]))
    return writes


def test_the_second_click_of_a_double_click_does_not_press_the_button_that_took_the_place(console, page, api):
    api.start("alice", f"gate {unique()}")
    console.open("sessions", "alice")
    writes = writes_of(page)
    for first, second, within in [
        ("Cancel", "Retry", ".diagnosis"),
        ("Pause the agent", "Resume the agent", "main"),
    ]:
        double_click(
            page, console.button(first, within), expect(console.button(second, within)).to_be_visible
        )
    console.says("resume the agent first")
    assert writes == ["cancel", "alice"]
    assert api.session("alice")["paused"] and api.session("alice")["turn_count"] == 1


@pytest.mark.parametrize("reloads_at_once", [False, True])
def test_a_reply_whose_answer_was_lost_arrives_once_after_a_reload(console, page, api, reloads_at_once):
    def lose_the_answer(route):
        route.fetch()
        if not reloads_at_once:
            route.abort()

    api.chat("alice", "hello")
    console.open("sessions", "alice")
    page.route("**/messages", lose_the_answer, times=1)
    console.send("I am here.")
    console.shows_messages(["hello", "0: hello", "I am here."])
    if not reloads_at_once:
        expect(page.get_by_role("alert")).to_contain_text("may have been sent")
        expect(page.get_by_text("Not sent.")).to_have_count(0)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("may have been sent")
    expect(page.locator("textarea")).to_have_value("I am here.")
    console.button("Send").click()
    console.send("Anything else?")
    console.shows_messages(["hello", "0: hello", "I am here.", "Anything else?"])


def test_a_message_that_arrived_under_its_key_does_not_stick_on_a_conflict(console, page, api):
    def arrive_with_another_agent(route):
        route.fetch(post_data=route.request.post_data_json | {"agent": "rules-en"})
        route.abort()

    console.open("playground", session="alice")
    page.route("**/turns", arrive_with_another_agent, times=1)
    console.send("hello")
    expect(page.get_by_role("alert")).to_contain_text("may have been sent")
    page.route(
        "**/turns", lambda route: route.continue_(post_data={"input": "hello", "agent": "rules"}), times=1
    )
    with page.expect_response(lambda response: response.status == 409):
        console.button("Send").click()
    console.send("bye")
    expect(page.locator(".bubble.user .text")).to_have_text(["hello", "bye"])
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_reply_with_nowhere_to_go_is_warned_of_and_a_password_is_not_shown(console, page, api):
    api.chat("alice", "hello")
    console.open("sessions", "alice")
    expect(page.get_by_text("stored and sent nowhere")).to_be_visible()
    console.send("Anyone?")
    console.says("A person's reply is stored, but was not sent")

    page.get_by_label("Send to").fill("ftp://127.0.0.1/")
    console.send("I am here.")
    expect(page.get_by_role("alert")).to_contain_text("Not sent. callback_url")
    with Receiver() as receiver:
        page.get_by_label("Send to").fill(receiver.url.replace("//", "//bot:hunter2@"))
        console.button("Send").click()
        console.says("its callback was delivered")
        assert [callback.turn["output_text"] for callback in receiver.accepted()] == ["I am here."]
    page.locator("footer summary").last.click()
    expect(page.locator(".turn-facts").last).to_contain_text("bot:***@")
    expect(page.get_by_label("Send to")).to_have_value("")
    assert "hunter2" not in page.content()


@pytest.mark.parametrize("has_stream", [True, False])
def test_a_draft_goes_when_its_session_is_erased_elsewhere(console, page, api, has_stream):
    if not has_stream:
        page.route("**/events*", lambda route: route.abort())
    api.chat("alice", "hello")
    console.open("sessions", "alice")
    console.shows_messages(["hello", "0: hello"])
    page.locator("textarea").fill("Dear Alice")
    ok(api.http.delete(path("alice")))
    expect(page.get_by_text("There is no such session")).to_be_visible()
    assert "Dear Alice" not in page.evaluate("JSON.stringify(sessionStorage)")
    api.chat("alice", "again")
    expect(page.locator("textarea")).to_have_value("")


def test_resend_is_spent_once_it_has_worked(console, page, api):
    with Receiver() as receiver:
        receiver.script(answer(410))
        api.chat("alice", "hello", callback_url=receiver.url)
        console.open("queue", show="failed-callbacks")
        writes = writes_of(page)
        console.button("Resend").click()
        expect(page.get_by_text("The callback is queued.")).to_be_visible()
        page.evaluate("document.querySelector('td button:last-child')?.click()")
        wait_until(receiver.accepted)
        console.open("sessions", "alice")
        page.locator("footer summary").click()
        console.button("Send again…").click()
        expect(page.locator("dialog")).to_contain_text("the customer gets the reply twice")
        assert writes == ["resend?if_status=failed"]


def test_the_queue_says_what_came_of_a_retry_and_drops_answered_turns(console, page, api):
    failed = api.run("alice", "raise card expired")
    api.patch("alice", paused=True)
    console.open("queue")
    console.button("Retry").click()
    expect(page.get_by_text("This session is paused")).to_be_visible()

    # The list is held as it is, while a colleague retries the turn.
    page.route("**/v1/turns?*", lambda route: route.abort())
    api.patch("alice", paused=False)
    ok(api.http.post(f"/v1/turns/{failed['id']}/retry?wait=80"), 200)
    console.button("Retry").click()
    expect(page.get_by_text("already been retried, as turn 2, whose status is failed")).to_be_visible()
    api.reply("alice", "Your card has expired.")
    page.unroute_all()
    expect(page.get_by_text("No failed turn needs an answer")).to_be_visible()


def test_the_queue_acts_on_the_turns_of_every_scope(console, page, api):
    session = unique()
    turn = api.submit(session, "retry 540@1")
    page.goto(f"{console.stack.url}/console#/queue?show=queued")
    row = page.get_by_role("row", name=session)
    expect(row).to_contain_text(console.scope)
    row.get_by_role("button", name="Try now").click()
    assert api.wait(turn)["attempts"] == 2

    api.run(session, "raise card expired")
    page.get_by_role("link", name="Failed turns").click()
    page.get_by_role("row", name=f"{session} {console.scope} raise").get_by_role("link").click()
    console.says("card expired")


def test_with_no_worker_nothing_offers_to_send(page, make_stack):
    stack = make_stack(config(), env=ALLOW_LOOPBACK, workers=0)
    api, console = Api(stack), Console(page, stack, "")
    page.context.add_init_script(f"sessionStorage['turnlane.key'] = '{stack.key}'")
    with Receiver() as receiver:
        api.cancel(api.submit("alice", "hello", callback_url=receiver.url))
        console.open("queue", show="pending-callbacks")
        expect(page.locator("tbody")).to_contain_text("Waiting for a worker")
        expect(console.button("Send now")).to_have_count(0)
        console.open("sessions", "alice")
        console.says("no worker is running to send its callback")
        expect(console.button("Send now")).to_have_count(0)
        console.button("Retry", ".diagnosis").click()
        expect(page.get_by_text("it waits until you start one")).to_be_visible()


def test_a_held_enter_presses_one_button(console, page, api):
    api.chat("alice", "hello")
    console.open("sessions", "alice")
    writes = writes_of(page)
    console.button("Pause the agent").focus()
    for _ in range(2):
        page.keyboard.down("Enter")
        console.says("Paused")
    page.keyboard.up("Enter")
    assert writes == ["alice"]


def test_a_waiting_turn_is_tried_now_and_its_details_show_a_time_line(console, page, api):
    api.submit("alice", "step look-up;retry 540@1;step refund")
    console.open("sessions", "alice")
    console.says("Waiting to try again")
    page.locator("footer summary").click()
    rows = page.get_by_role("list", name="Time line").locator("li > :first-child")
    first = ["Waiting", "Attempt 1", "Step look-up", "Waiting to try again"]
    expect(rows).to_have_text(first)
    console.button("Try now").click()
    console.says("The last message has a reply")
    expect(rows).to_have_text([*first, "Attempt 2", "Step refund"])
    starts = [bar.bounding_box()["x"] for bar in page.locator(".step .track span").all()]
    assert starts[0] < starts[1]
