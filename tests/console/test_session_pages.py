import json

import pytest
from playwright.sync_api import expect

from tests.support.api import Api, config, ok, path, scripted, unique
from tests.support.receiver import Receiver, answer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = """<img src=x onerror="document.title='ran'"></p><b>#?%2F&'"""
CALL = {"id": "c1", "type": "function", "function": {"name": "order_status", "arguments": '{"order": 7}'}}


def append(api, session, *messages):
    ok(api.http.post(path(session, "/messages"), json={"messages": messages}, params={"wait": 80}), 200)


def test_sessions_are_found_by_id_metadata_agent_and_scope(console, page, api):
    api.patch("whatsapp:+15550100", metadata={"plan": "pro"})
    api.chat("李明", "你好", agent="rules")
    console.open("sessions", scope="")
    page.get_by_role("button", name="Scope: none").click()
    page.get_by_role("textbox", name="Scope").fill(console.scope)
    page.keyboard.press("Enter")
    console.lists(["李明", "whatsapp:+15550100"])

    page.get_by_label("Search by session id").fill("+1555")
    console.lists(["whatsapp:+15550100"])
    page.get_by_role("link", name="whatsapp").click()
    console.says("No messages yet")
    page.go_back()
    expect(page.get_by_label("Search by session id")).to_have_value("+1555")

    console.open("sessions", agent="rules")
    console.lists(["李明"])
    console.open("sessions", metadata="plan=pro")
    console.lists(["whatsapp:+15550100"])
    console.open("sessions", id="nobody")
    expect(page.get_by_text("No session matches")).to_be_visible()

    api.patch("李明", metadata={"order": 1042})
    console.open("sessions", metadata="order=1042")
    page.get_by_label("Metadata, such as").fill(page.locator(".empty code").inner_text())
    console.lists(["李明"])


def test_a_long_list_is_read_a_page_at_a_time(console, api):
    conversations = [{"id": f"s{n}", "messages": [{"role": "user", "content": "hi"}]} for n in range(60)]
    ok(api.http.post("/v1/import", json={"conversations": conversations}))
    console.open("sessions")
    console.lists([f"s{n}" for n in range(59, 9, -1)])
    console.button("Show more").click()
    console.lists([f"s{n}" for n in range(59, -1, -1)])


def test_markup_in_ids_messages_tools_errors_and_metadata_stays_text(console, page, api):
    api.patch(MARKUP, metadata={MARKUP: MARKUP}, state={"note": MARKUP})
    parts = [{"type": "text", "text": MARKUP}, {"type": "image_url", "image_url": {"url": "/pixel.png"}}]
    call = CALL | {"function": {"name": MARKUP, "arguments": MARKUP}}
    append(
        api,
        MARKUP,
        {"role": "user", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": MARKUP},
    )
    api.run(MARKUP, f"raise {MARKUP}", metadata={"note": MARKUP})

    for section in ("sessions", "queue"):
        console.open(section)
        console.lists([MARKUP])
        expect(page.locator("main img, main b")).to_have_count(0)
    page.get_by_role("link", name=MARKUP).click()
    console.says(MARKUP)
    console.shows_messages([f"{MARKUP}\n[image_url]", f"raise {MARKUP}"])
    expect(page.locator(".folded pre").last).to_be_hidden()
    page.locator(".folded summary").click()
    expect(page.locator(".folded pre")).to_have_text([MARKUP, MARKUP])
    page.locator("footer summary").last.click()
    expect(page.locator(".turn-facts pre")).to_contain_text("<img src=x")
    expect(page.locator("main img, main b")).to_have_count(0)


def test_a_transcript_of_ten_thousand_messages_opens_at_its_end(console, page, api):
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"m{n}"} for n in range(10_000)]
    ok(api.http.post("/v1/import", json={"conversations": [{"id": "long", "messages": messages}]}))
    console.open("sessions", "long")
    console.shows_messages([f"m{n}" for n in range(9900, 10_000)])
    expect(page.get_by_text("m9999")).to_be_in_viewport()

    console.button("Load earlier messages").click()
    console.shows_messages([f"m{n}" for n in range(9800, 10_000)])
    expect(page.get_by_text("m9900")).to_be_in_viewport()


def test_a_failed_turn_keeps_its_place_and_is_explained_and_retried(console, page, api):
    api.chat("alice", "one")
    console.open("sessions", "alice")
    console.says("The last message has a reply")
    api.run("alice", "raise card expired")
    console.says("card expired")
    page.locator("footer summary").last.click()
    expect(page.locator(".turn-facts").last).to_contain_text(api.status()["workers"][0]["id"])

    console.button("Retry", ".diagnosis").click()
    expect(page.locator("[data-status=failed]")).to_have_count(2)
    api.chat("alice", "two")
    page.reload()
    console.shows_messages(["one", "0: one", "raise card expired", "raise card expired", "two", "2: two"])
    expect(console.button("Retry")).to_have_count(1)


def test_the_page_says_what_a_turn_is_waiting_for(console, api):
    gate = unique()
    api.submit("alice", f"gate {gate};retry 3600")
    api.submit("alice", "hello?")
    console.open("sessions", "alice")
    console.says("The agent is working on a reply")
    console.says("Queued behind it: 1 turn")
    api.open_gate(gate)
    console.says("Waiting to try again")
    console.button("Cancel", ".diagnosis").click()
    console.says("The last message has a reply")

    append(api, "alice", {"role": "assistant", "content": None, "tool_calls": [CALL]})
    console.says("Waiting for your application to run a tool")


def test_the_page_says_when_no_worker_has_the_agent(console, stack, api):
    newer = stack.folder / "newer.toml"
    newer.write_text(config(scripted("undeployed")))
    web = stack.start_web(env={"TURNLANE_CONFIG": newer})
    with stack.client(url=web.url, Turnlane_Scope=api.http.headers["Turnlane-Scope"]) as http:
        Api(stack, http).submit("alice", "hello", agent="undeployed")
    web.kill()
    console.open("sessions", "alice")
    console.says("No live worker has the agent undeployed")


def test_a_person_takes_over_and_the_reply_reaches_the_callback(console, page, api):
    with Receiver() as receiver:
        receiver.default = answer(500)
        api.chat("alice", "hello", callback_url=receiver.url)
        console.open("sessions", "alice")
        console.says("has not been delivered yet")
        receiver.default = answer()

        console.button("Pause the agent").click()
        expect(console.button("Resume the agent")).to_be_visible()
        api.run("alice", "a person, please")
        console.says("waiting for a person to reply")
        console.send("I am here.")
        console.shows_messages(["hello", "0: hello", "a person, please", "I am here."])
        wait_until(lambda: len(receiver.accepted()) == 2)
        assert receiver.accepted()[1].turn["output_text"] == "I am here."

    console.button("Resume the agent").click()
    expect(console.button("Pause the agent")).to_be_visible()
    console.says("its callback was delivered")
    assert api.chat("alice", "thanks") == "4: thanks"


def test_a_session_is_exported_forked_and_erased(console, page, api):
    api.patch("alice", metadata={"chat": 2**63 - 1})
    api.chat("alice", "one")
    api.chat("alice", "two")
    console.open("sessions", "alice")
    with page.expect_download() as download:
        console.button("Export").click()
    exported = json.loads(download.value.path().read_text())
    assert exported == api.http.get("/v1/export/lines", params={"session_id": "alice"}).json()

    page.locator("footer summary").first.click()
    console.button("Fork from here").click()
    page.get_by_label("Id of the new session").fill("alice/2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("alice/2")
    console.shows_messages(["one", "0: one"])

    console.button("Erase").click()
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_have_count(0)
    assert api.texts("alice/2")
    console.button("Erase").click()
    console.button("Erase for good").click()
    console.lists(["alice"])


def test_a_session_erased_elsewhere_leaves_the_page(console, page, api):
    api.chat("alice", "secret")
    console.open("sessions", "alice")
    console.shows_messages(["secret", "0: secret"])
    ok(api.http.delete(path("alice")))
    expect(page.get_by_text("There is no such session")).to_be_visible()
    expect(page.get_by_text("secret")).to_have_count(0)


def test_a_turn_says_what_its_prompt_gave_up(console, page, api, stack):
    turn = api.run("photo", "Is my kettle covered?")
    stack.sql(
        f"""UPDATE turns SET prompt_changes = '["attachment_removed"]' WHERE id = '{turn["id"]}' RETURNING 1"""
    )
    console.open("sessions", "photo")
    page.get_by_text("prompt changed").click()
    expect(page.locator(".turn-facts")).to_contain_text("an image or a file was left out")


def test_a_replaced_turn_stays_readable_and_is_marked(console, page, api):
    first = api.run("edited", "one")
    console.open("sessions", "edited")
    console.shows_messages(["one", "0: one"])
    api.run("edited", "uno", replaces=first["id"])
    console.shows_messages(["one", "0: one", "uno", "0: uno"])
    expect(page.locator("article.unstored summary")).to_contain_text("replaced")
