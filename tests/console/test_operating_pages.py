import json

import pytest
from playwright.sync_api import expect

from tests.support.api import ok, unique
from tests.support.receiver import Receiver, answer

pytestmark = pytest.mark.slow


def upload(console, text):
    console.open("replays")
    console.button("Replay a file").click()
    file = {"name": "shop.jsonl", "mimeType": "application/jsonl", "buffer": text.encode()}
    console.page.get_by_label("Conversation file").set_input_files(file)
    console.button("Start the replay").click()


def test_an_uploaded_replay_shows_progress_and_then_a_report_that_cannot_read_the_key(console, page, api):
    gate = unique()
    said = [("user", "<b>hello</b>"), ("assistant", "Hi."), ("user", f"gate {gate}"), ("assistant", "Bye.")]
    upload(console, json.dumps({"messages": [{"role": role, "content": text} for role, text in said]}))
    expect(page.get_by_text("1 of 2 turns")).to_be_visible()
    api.open_gate(gate)

    report = page.frame_locator("iframe")
    expect(report.get_by_text("<b>hello</b>").first).to_be_visible()
    reads = "[() => sessionStorage, () => localStorage, () => parent.document]"
    outcomes = f"{reads}.map((read) => {{ try {{ read() }} catch (error) {{ return error.name }} }})"
    assert page.frames[1].evaluate(outcomes) == ["SecurityError"] * 3
    with page.expect_download() as download:
        console.button("Save JSONL").click()
    assert json.loads(download.value.path().read_text().splitlines()[0])["reply"] == "0: <b>hello</b>"

    console.button("Erase").click()
    console.button("Erase for good").click()
    expect(page.get_by_text("No replays yet")).to_be_visible()


def test_a_file_that_cannot_be_read_is_explained_in_the_form(console, page):
    upload(console, '{"messages": [{"role": "user", "content": "hi"}]}\n{"messages": oops}\n')
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("line 2")


def test_stored_sessions_are_replayed_against_another_agent(console, page, api):
    api.chat("alice", "我叫李明")
    console.open("replays")
    console.button("Replay stored sessions").click()
    page.get_by_label("Agent to try").select_option("rules")
    console.button("Start the replay").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("我已记住你", use_inner_text=True)
    page.get_by_role("heading").get_by_role("link", name="Replays").click()
    console.lists(["Stored sessions"])


def test_the_queue_retries_a_failed_turn_and_cancels_a_waiting_one(console, page, api):
    api.run("alice", "raise card expired")
    waiting = api.submit("bob", "retry 3600")
    api.until(waiting, waiting_for="retry")
    console.open("queue")
    expect(page.locator("tbody")).to_contain_text("ValueError: card expired")
    console.button("Retry").click()
    expect(page.get_by_text("Retried as turn 2.")).to_be_visible()

    page.get_by_role("link", name="Queued").click()
    page.get_by_role("row", name="Waiting to try again").get_by_role("button", name="Cancel").click()
    assert api.wait(waiting)["status"] == "cancelled"


def test_a_callback_that_was_given_up_is_resent(console, page, api):
    with Receiver() as receiver:
        receiver.default = answer(410)
        api.chat("alice", "hello", callback_url=receiver.url)
        console.open("queue", show="failed-callbacks")
        expect(page.locator("tbody")).to_contain_text("410")
        console.button("Details").click()
        expect(page.locator("dialog pre")).to_contain_text("0: hello")
        page.keyboard.press("Escape")

        receiver.default = answer()
        console.button("Resend").click()
        console.open("sessions", "alice")
        console.says("its callback was delivered")
        assert len(receiver.accepted()) == 1


def test_the_cluster_page_shows_workers_shards_and_plots(console, page, api, stack):
    stack.sql("INSERT INTO samples (at, turns, seconds) VALUES (now() - interval '10 minutes', 500, 450000)")
    status = api.status()
    console.open("cluster")
    expect(page.locator("tbody")).to_contain_text(status["workers"][0]["id"])
    expect(page.locator(".shards .owned")).to_have_count(status["shards"])
    expect(page.get_by_role("img", name="Turns a minute: at most 3,000")).to_be_visible()
    expect(page.get_by_role("img", name="Mean latency: at most 15 min")).to_be_visible()


def test_a_list_says_when_the_server_is_away_and_recovers(console, page, api):
    api.patch("alice")
    page.route("**/v1/sessions?*", lambda route: route.abort())
    console.open("sessions")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute_all()
    console.lists(["alice"])
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_top_bar_shows_every_section_and_whole_names_at_any_width(console, page):
    scope = "customer-48211"
    cut_or_outside = """(all) => all
        .filter((one) => one.scrollWidth > one.clientWidth || one.getBoundingClientRect().right > innerWidth)
        .map((one) => one.textContent)"""
    for width, name in [(1280, scope * 3), (1200, scope * 3), (1024, scope * 3), (880, scope), (390, scope)]:
        page.set_viewport_size({"width": width, "height": 800})
        console.open("playground", scope=name)
        expect(page.locator("button.scope")).to_have_text(f"Scope: {name}")
        expect(page.locator(".tenant")).to_be_visible()
        assert page.locator(".top-bar :is(a, button, .tenant)").evaluate_all(cut_or_outside) == [], width
        expect(console.button("Send")).to_be_in_viewport(ratio=1)


def test_no_page_is_wider_than_a_phone(console, page, api):
    long = "x" * 250
    api.patch(long, metadata={long: long})
    api.run(long, f"raise {long}")
    replay = ok(api.http.post("/v1/replays", json={"name": long, "start": False}))
    page.set_viewport_size({"width": 360, "height": 700})
    for address, loaded in [
        (console.address("playground", session=long), ".bubble"),
        (console.address("sessions"), "td .tag"),
        (console.address("sessions", long), ".diagnosis"),
        (console.address("inbox"), ".item"),
        (console.address("queue"), "td button"),
        (console.address("replays"), "td progress"),
        (console.address("replays", replay["id"]), "h1 .badge"),
        (console.address("usage"), ".plot"),
        (console.address("cluster"), ".shard"),
    ]:
        page.goto(address)
        page.wait_for_selector(loaded)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
