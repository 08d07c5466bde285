import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.api import ok, unique
from tests.support.stack import clean_environment

pytestmark = pytest.mark.slow


def test_two_sessions_side_by_side_remember_different_things(console, page):
    console.open("playground")
    page.get_by_label("Agent", exact=True).select_option("rules")
    console.button("我叫李明").click()
    console.send("你还记得我吗？")
    console.button("Add a session beside").click()
    console.send("你还记得我吗？", pane=1)

    for _ in ("live", "reloaded"):
        console.shows_messages(
            ["我叫李明", "你好 李明！我已记住你。", "你还记得我吗？", "李明，我在听，请继续说。"]
        )
        console.shows_messages(["你还记得我吗？", "请告诉我你的名字或你住在哪里，我才能记住。"], pane=1)
        page.reload()


def test_a_reload_in_mid_stream_shows_the_reply_once(console, page, api):
    gate = unique()
    script = f"say One\u2028, ;gate {gate};say two."
    console.open("playground")
    console.send(script)
    console.shows_messages([script, "One ,"])
    page.reload()
    console.shows_messages([script, "One ,"])

    api.open_gate(gate)
    expect(page.locator(".state summary")).to_contain_text('{"turns":1}')
    expect(page.locator(".live")).to_have_count(0)
    console.shows_messages([script, "One , two."])


def test_a_new_attempt_replaces_the_text_and_a_turn_can_be_cancelled(console, page):
    script = "say first@1;retry 0@1;say second;gate never"
    console.open("playground")
    console.send(script)
    console.shows_messages([script, "second"])
    console.button("Cancel").click()
    expect(page.locator(".badge")).to_have_text("cancelled")
    console.shows_messages([script])


def test_enter_while_composing_does_not_send(console, page, api):
    console.open("playground", session="typing")
    box = page.locator("textarea")
    box.click()
    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    keyboard.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13}
    )
    keyboard.send("Input.insertText", {"text": "你好"})
    box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    box.press("Shift+Enter")
    page.keyboard.insert_text("世界")
    box.press("Enter")

    expect(page.locator("[data-status=completed]")).to_have_count(1)
    assert api.texts("typing") == ["你好\n世界", "0: 你好\n世界"]


def test_a_message_whose_answer_was_lost_is_kept_and_not_doubled(console, page, api):
    console.open("playground", session="flaky")
    page.route("**/turns", lambda route: (route.fetch(), route.abort()), times=1)
    console.send("one")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.locator("textarea")).to_have_value("one")

    console.send("one\ntwo")
    expect(page.locator("[data-status=completed]")).to_have_count(2)
    assert api.texts("flaky") == ["one", "0: one", "two", "2: two"]


def test_messages_show_while_they_are_on_their_way(console, page):
    held = []
    console.open("playground", session="slow")
    page.route("**/turns", lambda route: held.append(route), times=1)
    with page.expect_request("**/turns"):
        console.send("one")
    console.send("two")
    expect(page.locator(".outbox p")).to_have_text(["one", "two"])

    held[0].continue_()
    console.shows_messages(["one", "0: one", "two", "2: two"])
    expect(page.locator(".outbox")).to_be_hidden()


def test_a_message_shows_once_if_the_stream_outruns_the_answer(console, page, api):
    held = []
    api.chat("slow", "again")
    console.open("playground", session="slow")
    console.shows_messages(["again", "0: again"])
    page.route("**/turns", lambda route: held.append(route), times=1)
    with page.expect_request("**/turns"):
        console.send("again")
    console.send("next")
    expect(page.locator(".outbox p")).to_have_text(["again", "next"])

    answer = held[0].fetch()
    console.shows_messages(["again", "0: again", "again", "2: again"])
    assert page.locator(".outbox p").all_inner_texts() == ["next"]
    held[0].fulfill(response=answer)
    expect(page.locator("[data-status=completed]")).to_have_count(3)


def test_choosing_another_agent_hands_the_session_over(console, page, api):
    api.chat("moving", "hello")
    console.open("playground", session="moving")
    page.get_by_label("Agent", exact=True).select_option("rules")
    console.send("我叫李明")
    console.shows_messages(["hello", "0: hello", "我叫李明", "你好 李明！我已记住你。"])


def test_the_picker_follows_a_handoff_and_does_not_hand_the_session_back(console, page, api):
    api.chat("moving", "hello")
    console.open("playground", session="moving")
    picker, note = page.get_by_label("Agent", exact=True), page.get_by_text("Your next message hands")
    console.shows_messages(["hello", "0: hello"])
    picker.select_option("rules")
    expect(note).to_contain_text("from scripted to rules")
    console.send("我叫李明")
    expect(page.locator("[data-status=completed]")).to_have_count(2)
    expect(note).to_have_count(0)

    api.chat("moving", "My name is Sam", agent="rules-en", handoff=True)
    console.send("Do you remember me?")
    expect(page.locator("[data-status=completed]")).to_have_count(4)
    expect(picker).to_have_value("rules-en")
    assert api.session("moving")["agent"] == "rules-en"


@pytest.mark.parametrize(
    ("language", "default", "first"),
    [("en-GB", "rules", "rules-en"), ("zh-CN", "rules", "rules"), ("en-GB", "scripted", "scripted")],
)
def test_the_demonstration_agent_is_in_the_browsers_language(browser, stack, language, default, first):
    agents = ok(stack.http.get("/v1/agents"))
    for agent in agents["data"]:
        agent["default"] = agent["id"] == default
    with browser.new_context(locale=language) as context:
        context.route("**/v1/agents", lambda route: route.fulfill(json=agents))
        page = context.new_page()
        page.goto(f"{stack.url}/console#key={stack.key}")
        page.locator("nav").get_by_role("link", name="Playground").click()
        expect(page.get_by_label("Agent", exact=True)).to_have_value(first)


def test_the_curl_command_sends_the_same_text_and_holds_no_key(console, page, stack, scope):
    text = """it's "$HOME" `date` \\ 李明"""
    console.open("playground", session="o'brien/1")
    page.locator("textarea").fill(text)
    console.button("curl").click()
    command = page.locator("dialog pre").inner_text()

    env = clean_environment() | {"TURNLANE_API_KEY": stack.key, "no_proxy": "*"}
    turn = json.loads(subprocess.run(["sh", "-c", command], env=env, capture_output=True, check=True).stdout)
    assert (turn["scope"], turn["session_id"], turn["input"][0]["content"]) == (scope, "o'brien/1", text)
    assert stack.key not in command


def test_more_open_sessions_than_the_browser_has_connections_all_stay_live(console, page, api):
    tabs = [page, page.context.new_page(), page.context.new_page()]
    for number, tab in enumerate(tabs):
        tab.goto(console.address("playground", session=[f"{number}-{pane}" for pane in range(3)]))
        expect(tab.get_by_text("Say something")).to_have_count(3)
    for number, tab in enumerate(tabs):
        for pane in range(3):
            api.submit(f"{number}-{pane}", "hello")
        expect(tab.get_by_text("0: hello")).to_have_count(3)


def test_a_reply_goes_on_across_a_restart_of_the_web_process(console, page, api, stack):
    gate = unique()
    script = f"say One, ;gate {gate};say two, ;gate never"
    console.open("playground")
    console.send(script)
    console.shows_messages([script, "One,"])
    stack.web.kill()
    api.open_gate(gate)
    stack.start_web()
    console.shows_messages([script, "One, two,"])
    console.button("Cancel").click()
    expect(page.locator(".badge")).to_have_text("cancelled")
