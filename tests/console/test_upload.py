"""The form that replays a file."""

import os

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

LOG = "case,role,text\n1,user,<b>Hi</b>\n1,bot,Yes\n2,user,Bye\n"
PLAIN = "role,text,chat_id\nuser,Hi,1\n"


@pytest.fixture
def pick(console, page, tmp_path):
    console.open("replays")
    console.button("Replay a file").click()

    def pick(text):
        (path := tmp_path / "log.csv").write_text(text)
        page.get_by_label("Conversation file").set_input_files(path)
        return path

    return pick


def replays(api):
    return api.http.get("/v1/replays").json()["data"]


def hold(page, pattern):
    """Keeps these requests back. The function that it returns waits for one, and gives it."""
    held = []
    page.route(pattern, lambda route: held.append(route))

    def arrived():
        while not held:
            page.evaluate("new Promise(requestAnimationFrame)")
        return held.pop()

    return arrived


def test_the_form_shows_what_was_read_and_its_advice_names_its_own_fields(console, page, api, pick):
    pick(LOG + "2,cat,?\n2,dog,!\n")
    alert = page.locator("dialog").get_by_role("alert")
    expect(alert).to_contain_text("“Skip records that cannot be read”")
    assert "\n  line 6: " in alert.inner_text() and "--" not in alert.inner_text()

    page.get_by_label("Skip records").check()
    preview = page.locator(".file-preview")
    for text in ("1 conversation with 2 turns", "line 5", "id column (“Field with the id”)", "<b>Hi</b>"):
        expect(preview).to_contain_text(text)
    page.get_by_label("Field with the id").fill("case")
    page.get_by_label("Field with the id").blur()
    expect(preview).to_contain_text("2 conversations with 2 turns")
    assert replays(api) == []

    console.button("Start the replay").dblclick()
    expect(page.locator("iframe")).to_be_visible()
    assert [(each["name"], each["conversations"]) for each in replays(api)] == [("log.csv", 2)]


def test_a_message_with_no_reply_can_be_left_as_history(console, page, api, pick):
    pick(PLAIN + "assistant,Hello,1\nuser,Bye,1\n")
    page.get_by_label("no recorded reply").check()
    console.button("Start the replay").click()
    expect(page.locator("iframe")).to_be_visible()
    assert [(each["skip_unanswered"], each["turns"]) for each in replays(api)] == [(True, 1)]


def test_start_does_not_pass_over_notes_that_were_not_yet_shown(console, page, api, pick):
    arrived = hold(page, "**/replays/preview")
    pick(LOG)
    console.button("Start the replay").click()
    arrived().continue_()
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("Start again")
    assert replays(api) == []
    console.button("Start the replay").click()
    expect(page.locator("iframe")).to_be_visible()


def test_a_file_that_changed_after_it_was_picked_is_asked_for_again(console, page, pick):
    path = pick(PLAIN + "cat,?,1\n")
    alert = page.locator("dialog").get_by_role("alert")
    expect(alert).to_contain_text("line 3")
    path.write_text(PLAIN)
    os.utime(path, (1, 1))
    console.button("Start the replay").click()
    expect(alert).to_have_text("log.csv has changed or moved since it was picked. Pick it again.")
    pick(PLAIN)
    console.button("Start the replay").click()
    expect(page.locator("iframe")).to_be_visible()


@pytest.mark.parametrize("step", ["upload", "start"])
def test_cancel_leaves_no_replay(console, page, api, pick, step):
    arrived, sent = hold(page, f"**/{step}"), []
    page.on("request", lambda request: sent.append(request.url))
    pick(PLAIN)
    console.button("Start the replay").click()
    request = arrived()
    console.button("Cancel").click()
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        request.continue_()
    assert replays(api) == []
    assert step == "start" or not any(url.endswith("/start") for url in sent)
    assert "#/replays?" in page.url
