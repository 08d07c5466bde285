import threading

import pytest

from tests.support.api import ok, path
from tests.support.messaging import inline, mark, photo
from tests.support.platforms.base import Attached
from tests.support.waiting import wait_until


def test_a_photo_reaches_the_agent_and_staff_and_its_address_is_not_kept(ana):
    file = photo()
    assert ana.ask("Look", file=file) == f"Re: Look {mark(inline(file))}"
    text, named = ana.rows(ana.id)[0]["message"]["content"]
    assert text == {"type": "text", "text": "Look"}
    assert named["file"].keys() == {"file_id", "filename", "media_type", "size"}
    assert ana.http.get(f"/v1/files/{named['file']['file_id']}").content == file.data
    assert ana.ask("history please") == mark(inline(file))


def test_a_slow_download_keeps_its_turns_place_and_delays_nobody_else(ana, customer, kind):
    file, held = photo(), threading.Event()
    ana.say("One", file=file, held=held)
    ana.say("Two")
    wait_until(lambda: ana.findings()[0]["code"] == "file")
    assert customer(kind).ask("Me first") == "Re: Me first" and ana.has(0) == []
    held.set()
    assert ana.heard() == [f"Re: One\nTwo {mark(inline(file))}"]


def test_a_text_just_before_a_photo_is_answered_with_it(customer):
    ana, file, held = customer("patient"), photo(), threading.Event()
    hooks = ana.message("What is this?"), ana.message("", file=file, held=held)
    list(map(ana.deliver, hooks))
    wait_until(lambda: ana.turns()[0]["waiting_for"] == "file")
    held.set()
    assert ana.heard() == [f"Re: What is this?\n{mark(inline(file))}"]


@pytest.mark.parametrize("meanwhile", ["interrupt", "pause", "cancel and retry", "fallback"])
def test_the_file_is_not_lost_whatever_happens_during_its_download(customer, meanwhile):
    ana, file, held = customer("hasty"), photo(), threading.Event()
    ana.say("fall over" if meanwhile == "fallback" else "One", file=file, held=held)
    if meanwhile == "interrupt":
        ana.say("Two")
    elif meanwhile == "pause":
        ana.patch(ana.id, paused=True)
    elif meanwhile == "cancel and retry":
        ok(ana.http.post(f"/v1/turns/{ana.cancel(ana.turns()[0])['id']}/retry"))
    held.set()
    if meanwhile == "pause":
        assert ana.heard() == []
        ana.patch(ana.id, paused=False, answer=True)
    [reply] = ana.heard()
    assert reply.endswith(mark(inline(file)))


def test_a_session_that_is_erased_during_a_download_leaves_no_file(customer):
    ana, held = customer("telegram"), threading.Event()
    ana.say("One", file=photo(), held=held)
    wait_until(lambda: list(ana.platform.files)[-1] in ana.platform.downloads)
    ok(ana.http.delete(path(ana.id)))
    held.set()
    assert ana.ask("history please") == "None."
    assert ana.stack.sql("SELECT 1 FROM files WHERE scope = %s", [ana.scope]) == []


@pytest.mark.parametrize(
    ("size", "notice"),
    [
        (2**20 + 1, "That file is too large. The limit is 1 MB."),
        (0, "That file did not arrive. Please send it again."),
    ],
)
def test_the_customer_and_the_agent_are_told_of_a_file_that_cannot_be_had(ana, size, notice):
    ana.say("Look", file=photo(size))
    told, reply = ana.heard()
    assert told == notice and reply.startswith("Re: Look\n[The user's file") and "did not arrive" in reply
    assert ana.ask("Never mind") == "Re: Never mind" and ana.inbox() == []


def test_slacks_token_goes_to_no_other_host(customer):
    ana, elsewhere = customer("slack"), customer("telegram").platform
    ana.say("Look", files=[{"name": "a.jpg", "url_private": f"{elsewhere.url}/a.jpg"}])
    assert "not stored by Slack" in ana.heard()[1] and elsewhere.violations == []


def test_with_no_transcription_the_agent_is_told_that_a_voice_note_came(ana):
    assert "[The user sent the voice note" in ana.ask("", file=Attached(b"Hello", "audio/ogg"))


def test_a_voice_note_becomes_text_for_the_agent_and_for_staff_also_in_a_pause(customer):
    ana = customer("listening")
    assert ana.ask("", file=Attached(b"Where is it?", "audio/ogg")) == "Re: Where is it?"
    assert "[The user sent the voice note" in ana.ask("", file=Attached(b"noise", "audio/ogg"))
    ana.patch(ana.id, paused=True)
    ana.say("", file=Attached(b"Anyone?", "audio/ogg"))
    ana.heard()
    assert [each["text"] for each in ana.inbox()] == ["Anyone?"]
    assert ana.stack.platforms["ears"].violations == []


def test_a_text_file_is_read_out_and_any_other_is_named(customer):
    ana = customer("telegram")
    assert ana.ask("", file=Attached(b"a,b", "text/csv", "../list.csv")).endswith("It says:]\na,b")
    assert 'the file "a.zip" (application/zip, file_' in ana.ask(
        "", file=Attached(b"PK", "application/zip", "a.zip")
    )
