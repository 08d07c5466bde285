"""Where a reply goes, what its callback holds, and when there is none."""

import pytest

from tests.support.api import ok, path, unique
from tests.support.model_server import calls, say
from tests.support.receiver import Receiver, answer
from tests.support.waiting import wait_until
from turnlane.core.triggers import event_message
from turnlane.engines.told import as_told
from turnlane.sdk import AgentHarness


def test_events_and_reminders_go_where_the_last_reply_went_unless_told_otherwise(ana):
    ana.say("hello")
    ok(ana.event("shipped"))
    with Receiver() as moved:
        ok(ana.event("told otherwise", callback_url=moved.url))
        ok(ana.http.post(path(ana.id, "/schedules"), json={"event": "reminder", "in_seconds": 0}))
        wait_until(lambda: len(moved.accepted()) == 2)
    assert ana.heard() == ["Re: hello", "Re: shipped"]


def test_a_session_that_used_its_agents_url_follows_a_change_of_it(ana):
    turn = ana.run(ana.id, "hello", agent="front-watched")
    ana.stack.sql("UPDATE turns SET reply_to = 'http://127.0.0.1:9/old' WHERE id = %s", [turn["id"]])
    ok(ana.event("shipped"))
    assert ana.listed("deliveries")[0]["url"].endswith("/replies")


def test_many_small_attachments_are_named_and_not_repeated(ana):
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 100_000}}
    turn = ana.say([{"role": "user", "content": [{"type": "text", "text": "Look"}, *[photo] * 12]}])
    [callback] = wait_until(ana.receiver.accepted)
    assert len(callback.body) < 10_000 and callback.turn["input"] == turn["input"]
    assert turn["input"][0]["content"][1]["file"]["size"] == 75_000


@pytest.mark.parametrize(
    "last", ["[silent]", "**[SILENT]**\n\nNot for the customer.", "Nothing to say. [silent]", ""]
)
def test_a_silent_agent_sends_and_stores_no_words(ana, model, last):
    ana.agent, text = "front-model", unique("event")
    ana.say("hello")
    [event] = as_told([event_message(text)], may_be_silent=True)
    model.on(event["content"], calls(("pay", {"name": "A"}), text="Let me look."), say(last))
    before = ana.history()
    turn = ok(ana.event(text))
    assert (turn["status"], turn["output_text"], ana.acts()) == ("completed", None, ["pay A"])
    assert ana.history() == before and len(ana.heard()) == 1


def test_a_failed_callbacks_finding_clears_once_a_person_has_reached_the_customer(ana):
    ana.receiver.default = answer(410)
    ana.say("one")
    wait_until(lambda: ana.findings() == ["callback_failed"])
    with Receiver() as mended:
        ana.reply(ana.id, "Sorry for the silence.", callback_url=mended.url)
        wait_until(lambda: ana.findings() == ["answered"])


def test_rules_en_uses_the_name_that_it_was_told_last():
    harness = AgentHarness("rules-en")
    harness.chat("a", "My name is Ana")
    harness.chat("a", "My name is Bo")
    assert harness.chat("a", "Hello").startswith("Bo,")
