import pytest
from playwright.sync_api import expect

from tests.examples.running import EXAMPLES, flask_app
from tests.support.api import ASKING, ASKING_FILES
from tests.support.browser import browser, page  # noqa: F401
from tests.support.servers import free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


# ruff: noqa: F811
FOLDER = EXAMPLES / "web_chat"
GREETING = "Nice to meet you, Ada. Reload the page if you like: I will still know who you are."


@pytest.fixture(scope="module")
def stack(make_module_stack):
    port = free_port()
    config, agent = (
        (FOLDER / name).read_text(encoding="utf-8") for name in ("turnlane.toml", "concierge.py")
    )
    origin = f"http://127.0.0.1:{port}"
    config, files = f'default_agent = "concierge"\n{config}{ASKING}', ASKING_FILES | {"concierge.py": agent}
    made = make_module_stack(config, files, env={"TURNLANE_CORS_ORIGINS": origin})
    made.chat_url = origin
    with flask_app(made, FOLDER / "server.py", port, CHAT_TURNLANE_URL=made.url):
        yield made


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def shows(page, texts):
    expect(page.locator("#stored p")).to_have_text(texts)
    expect(page.locator("#unfinished p, #unsent p")).to_have_count(0)


def newest_session(stack):
    return f"/v1/sessions/{stack.http.get('/v1/sessions').json()['first_id']}"


def test_the_page_chats_shows_a_persons_reply_as_text_and_survives_a_reload(stack, page):
    page.goto(stack.chat_url)
    say(page, "My name is Ada")
    shows(page, ["My name is Ada", GREETING])

    markup = "<img src=x onerror=alert(1)> A person here."
    body = {"messages": [{"role": "assistant", "content": markup}]}
    stack.http.post(newest_session(stack) + "/messages", json=body).raise_for_status()
    shows(page, ["My name is Ada", GREETING, markup])
    page.reload()
    shows(page, ["My name is Ada", GREETING, markup])

    stack.http.delete(newest_session(stack)).raise_for_status()
    shows(page, [])
    say(page, "My name is Ada")
    shows(page, ["My name is Ada", GREETING])


def test_a_questions_options_are_buttons_until_it_is_answered(stack, page):
    page.goto(stack.chat_url)
    say(page, "My name is Ada")
    shows(page, ["My name is Ada", GREETING])
    body = {"input": "Book.", "agent": "asking", "handoff": True}
    stack.http.post(newest_session(stack) + "/turns?wait=60", json=body).raise_for_status()
    page.reload()
    page.get_by_role("button", name="Aisle").click()
    shows(page, ["My name is Ada", GREETING, "Book.", "Which seat?", "Aisle", '{"meals":[1,2]}'])
    page.reload()
    say(page, "2")
    expect(page.locator("#stored p").last).to_have_text('Booked ["Aisle", "2"]')
    expect(page.locator("#options button")).to_have_count(0)


def test_a_message_written_during_an_outage_that_outlasts_the_token_arrives_once(stack, page):
    page.goto(stack.chat_url)
    say(page, "My name is Ada")
    shows(page, ["My name is Ada", GREETING])
    stack.web.kill()
    stack.sql("UPDATE browser_tokens SET expires_at = now()")
    expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    say(page, "Who am I?")
    stack.start_web()
    answer = "You are Ada, and we have exchanged 2 messages so far."
    shows(page, ["My name is Ada", GREETING, "Who am I?", answer])


def test_an_unsent_message_is_marked_and_outlives_a_reload(stack, page):
    page.goto(stack.chat_url)
    page.route("**/turns", lambda route: route.abort())
    say(page, "My name is Ada")
    expect(page.locator("#unsent .note")).to_have_text("Not sent yet. Trying again…")
    page.reload()
    expect(page.locator("#unsent p")).to_have_text("My name is Ada")
    page.unroute("**/turns")
    shows(page, ["My name is Ada", GREETING])


def test_a_cancelled_turn_keeps_its_question_until_an_edit_replaces_it(stack, page):
    page.goto(stack.chat_url)
    say(page, "My name is Ada")
    shows(page, ["My name is Ada", GREETING])
    session = newest_session(stack)
    stack.workers[0].freeze()
    say(page, "Who am I?")
    turn = wait_until(lambda: stack.http.get(session + "/turns").json()["data"][1:])[0]
    stack.http.post(f"/v1/turns/{turn['id']}/cancel").raise_for_status()
    stack.workers[0].thaw()
    page.reload()
    shows(page, ["My name is Ada", GREETING, "Who am I?", "The reply was cancelled."])
    stack.http.post(session + "/turns", json={"input": "My name is Ada", "replaces": turn["id"]})
    shows(page, ["My name is Ada", GREETING] * 2)


def test_seven_first_tabs_are_one_visitor_and_all_follow_the_chat(stack, page):
    tabs = [page, *(page.context.new_page() for _ in range(6))]
    for tab in tabs:
        tab.goto(stack.chat_url, wait_until="commit")
    say(tabs[-1], "My name is Ada")
    for tab in tabs:
        shows(tab, ["My name is Ada", GREETING])
    for tab in tabs[:5]:
        tab.close()
    say(tabs[5], "Who am I?")
    answer = "You are Ada, and we have exchanged 2 messages so far."
    for tab in tabs[5:]:
        shows(tab, ["My name is Ada", GREETING, "Who am I?", answer])


def test_a_message_shows_once_when_staff_retry_or_answer_it_and_a_withdrawn_reply_never(stack, page):
    page.goto(stack.chat_url)
    say(page, "My name is Ada")
    shows(page, said := ["My name is Ada", GREETING])
    session = newest_session(stack)

    def post(route, **body):
        return stack.http.post(route, json=body).raise_for_status().json()

    def reply(text):
        return post(session + "/messages", messages=[{"role": "assistant", "content": text}], as_reply=True)

    stack.workers[0].freeze()
    say(page, "My name is Ada")
    turn = wait_until(lambda: stack.http.get(session + "/turns").json()["data"][1:])[0]
    post(f"/v1/turns/{reply('For another customer')['id']}/cancel")
    post(f"/v1/turns/{turn['id']}/cancel")
    stack.workers[0].thaw()
    shows(page, [*said, "My name is Ada", "The reply was cancelled."])
    post(f"/v1/turns/{turn['id']}/retry")
    shows(page, said := said * 2)

    # Python refuses to read so long a number, so the turn fails.
    say(page, too_many := "A table for " + "9" * 5000)
    shows(page, [*said, too_many, "No reply could be made. Try again."])
    reply("That is too many.")
    for _ in range(2):
        shows(page, [*said, too_many, "That is too many."])
        page.reload()


def test_a_visitor_confirms_with_a_button_or_in_words_and_can_ask_for_a_person(stack, page):
    page.goto(stack.chat_url)
    say(page, "A table for 2")
    shows(page, said := ["A table for 2", "Shall I book a table for 2?"])
    page.reload()
    page.get_by_role("button", name="Yes").click()
    shows(page, said := [*said, "A table for 2 is booked."])
    say(page, "A table for 3")
    expect(page.get_by_role("button", name="No", exact=True)).to_be_visible()
    say(page, "no")
    shows(
        page,
        said := [
            *said,
            "A table for 3",
            "Shall I book a table for 3?",
            "no",
            "All right, nothing is booked.",
        ],
    )
    expect(page.locator("#questions button")).to_have_count(0)
    say(page, "A person, please")
    shows(page, [*said, "A person, please", "A colleague will answer you here."])
    assert stack.http.get("/v1/inbox?kind=handover").json()["data"]


@pytest.mark.parametrize("how", ["ends the chat", "loses the cookie"])
def test_a_second_visitor_at_the_same_browser_gets_nothing_of_the_first(stack, page, how):
    page.goto(stack.chat_url)
    say(page, "My name is Ada")
    shows(page, ["My name is Ada", GREETING])
    page.route("**/turns", lambda route: route.abort())
    say(page, "My card is 4111")
    expect(page.locator("#unsent .note")).to_have_text("Not sent yet. Trying again…")
    assert [cookie["expires"] for cookie in page.context.cookies()] == [-1]
    if how == "ends the chat":
        with page.expect_event("load"):
            page.get_by_role("button", name="End chat").click()
    else:
        page.context.clear_cookies()
    second = page.context.new_page()
    second.goto(stack.chat_url)
    say(second, "My name is Bo")
    for tab in (second, page):
        shows(tab, ["My name is Bo", GREETING.replace("Ada", "Bo")])
    assert "4111" not in second.evaluate("JSON.stringify(localStorage)")
