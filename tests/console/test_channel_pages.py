import pytest
from playwright.sync_api import expect

from tests.console.conftest import Console
from tests.support.messaging import Customer
from tests.support.platforms.base import Attached, Hook

pytestmark = pytest.mark.slow

# A GIF of one pixel: its header and palette, the picture's place, and its data.
PIXEL = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff" + b",\0\0\0\0\1\0\1\0\0" + b"\2\2D\1\0;"


@pytest.fixture
def stack(channel_stack):
    return channel_stack


def test_staff_see_a_customers_files_and_are_warned_before_they_repeat_an_unknown_send(console, page, stack):
    ana = Customer(stack, "listening")
    ana.ask("It came like this", file=Attached(PIXEL, "image/gif", "<b>dent.gif"))
    ana.ask("", file=Attached(b"Can I return it?", "audio/ogg"))
    ana.platform.script(ana.conversation, "drop")
    ana.ask("", file=Attached(b"<svg onload='alert(1)'/>", "image/svg+xml", "a.svg"))
    Console(page, stack, ana.scope).open("sessions", ana.id)
    expect(page.locator(".attachment figcaption span")).to_have_text(
        ["<b>dent.gif · 1 KB", "voice.ogg · 1 KB", "a.svg · 1 KB"]
    )
    page.get_by_text("<b>dent.gif").scroll_into_view_if_needed()
    expect(page.locator(".attachment img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".bubble.user .text")).to_have_text(["It came like this", "Can I return it?"])
    with page.expect_download() as saved:
        console.button("Save").last.click()
    assert saved.value.path().read_bytes().startswith(b"<svg")

    console.says("Nobody knows whether a reply reached the customer")
    console.button("Send again…", ".diagnosis").click()
    expect(page.locator("dialog")).to_contain_text("It may have arrived")
    console.button("Send again", "dialog").click()
    assert ana.has(4)[2] == ana.has(4)[3]


def test_the_inbox_warns_before_a_repeat_and_a_colleagues_resend_is_not_made_twice(console, page, stack):
    ana = Customer(stack, "telegram")
    ana.platform.script(ana.conversation, "drop")
    ana.ask("Hello")
    Console(page, stack, ana.scope).open("inbox")
    console.button("Resend").click()
    expect(page.locator("dialog")).to_contain_text("It may have arrived")
    ana.resend(ana.inbox()[0]["delivery_id"])
    assert len(ana.heard()) == 2
    console.button("Send again", "dialog").click()
    expect(page.locator("dialog")).to_contain_text("is delivered now")
    assert len(ana.heard()) == 2


def test_the_channels_page_says_why_a_channel_is_failing(console, page, stack):
    ana = Customer(stack, "telegram")
    ana.platform.post(ana.url, Hook(b"{}", {}))
    console.open("channels")
    row = page.get_by_role("row").filter(has=page.locator(".name", has_text="telegram"))
    expect(row).to_contain_text("check the secret")
    ana.ask("Hello")
    expect(row.locator(".badge")).to_have_text("ok")
