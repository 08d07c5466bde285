"""Pages update themselves, which must not take a keyboard user's place away."""

import pytest
from playwright.sync_api import expect

from tests.support.receiver import Receiver, answer

pytestmark = pytest.mark.slow


def test_a_row_keeps_the_focus_when_it_changes_and_moves(console, page, api):
    api.chat("alice", "hello")
    api.chat("bob", "hello")
    console.open("sessions")
    console.lists(["bob", "alice"])
    page.get_by_role("link", name="alice").focus()
    api.chat("alice", "again")
    console.lists(["alice", "bob"])
    expect(page.get_by_role("link", name="alice")).to_be_focused()


def test_the_queues_tabs_and_buttons_keep_the_focus(console, page, api):
    api.run("alice", "raise card expired")
    console.open("queue", show="running")
    page.get_by_role("link", name="Failed turns").press("Enter")
    console.lists(["alice"])
    expect(page.get_by_role("link", name="Failed turns")).to_be_focused()

    retry = console.button("Retry", within="tbody tr:last-child")
    retry.focus()
    api.run("bob", "raise card expired")
    console.lists(["bob", "alice"])
    expect(retry).to_be_focused()


def test_the_diagnosis_keeps_the_focus_when_a_callback_fails_again(console, api):
    with Receiver() as receiver:
        receiver.default = answer(503)
        api.chat("alice", "hello", callback_url=receiver.url)
        console.open("sessions", "alice")
        console.says("503")
        send = console.button("Send now", within=".diagnosis")
        send.focus()
        receiver.default = answer(500)
        console.page.keyboard.press("Enter")
        console.says("500")
        expect(send).to_be_focused()
