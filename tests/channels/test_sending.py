import json

import pytest

from tests.support.api import ok, path
from tests.support.platforms.base import number
from tests.support.waiting import wait_until

THREE_PARTS = "\n\n".join(f"{word} " * 500 for word in ("first", "other", "third"))


def echo(text):
    return f"echo {json.dumps(text)}"


def firsts(texts):
    return [text.split()[0] for text in texts]


def test_the_replies_of_the_agent_a_reminder_an_event_and_a_person_go_out_in_order(ana):
    ana.say("remind Tea time")
    ana.has(2)
    ok(ana.http.post(path(ana.id, "/turns"), json={"event": "Shipped"}, params={"wait": 60}))
    ana.reply(ana.id, "Use **both** <keys>.")
    first, reminder, event, person = ana.heard()
    assert first == "Re: remind Tea time" and "Tea time" in reminder and "Shipped" in event
    assert person == "Use **both** <keys>."


def test_after_a_handover_only_a_person_is_heard_until_the_agent_is_asked_again(ana):
    ana.ask("human Upset")
    ana.say("Hello?")
    ana.reply(ana.id, "I am here.")
    ana.say("Thanks")
    assert ana.heard() == ["Re: human Upset", "I am here."]
    ana.patch(ana.id, paused=False, answer=True)
    assert ana.heard()[2:] == ["Re: Thanks"]


def test_a_failed_turn_is_in_the_inbox_and_its_retry_and_its_regeneration_are_sent(customer):
    ana = customer("alone")
    ana.switch("broken")
    ana.say("Hello")
    assert ana.heard() == [] and [each["kind"] for each in ana.inbox()] == ["failed_turn"]
    ana.switch("broken", on=False)
    again = ok(ana.http.post(f"/v1/turns/{ana.turns()[0]['id']}/retry"))
    assert ana.heard() == ["Re: Hello"]
    ok(ana.http.post(path(ana.id, "/turns"), json={"replaces": again["id"]}))
    assert ana.heard() == ["Re: Hello"] * 2 and ana.inbox() == []


def test_markdown_becomes_the_platforms_markup(ana, kind):
    ana.ask(
        echo("**Bold** [a & b](https://a.example/?x=1&y=2) `1<2` *unclosed <!channel> [x](tg://user?id=1)")
    )
    rest = " *unclosed &lt;!channel&gt; x (tg://user?id=1)"
    assert ana.has(1)[0].written == {
        "telegram": f'<b>Bold</b> <a href="https://a.example/?x=1&amp;y=2">a &amp; b</a> <code>1&lt;2</code>{rest}',
        "whatsapp": "*Bold* a & b (https://a.example/?x=1&y=2) `1<2` *unclosed <!channel> x (tg://user?id=1)",
        "slack": f"*Bold* <https://a.example/?x=1&amp;y=2|a &amp; b> `1&lt;2`{rest}",
    }[kind]  # fmt: skip


@pytest.mark.slow
def test_a_refused_part_is_sent_later_with_no_part_twice_and_none_ahead_of_it(ana):
    ana.platform.script(ana.conversation, None, "429", None, "503")
    ana.say(echo(THREE_PARTS))
    ana.has(1)
    ana.say("Next")
    assert firsts(ana.heard()) == ["first", "other", "third", "Re:"]
    codes = [each["error"] and each["error"]["code"] for each in ana.deliveries()[0]["attempts"]]
    assert codes == ["rate_limited", "unavailable", None]


def test_the_pace_of_a_conversation_is_kept_without_being_told(customer):
    ana = customer("paced")
    ana.say(echo(THREE_PARTS))
    assert firsts(ana.heard()) == ["first", "other", "third"] and ana.platform.too_fast == 0


@pytest.mark.parametrize("fault", [pytest.param("hang", marks=pytest.mark.slow), "drop", "502"])
def test_a_send_with_no_answer_is_unknown_and_is_repeated_only_on_request(ana, fault):
    ana.platform.script(ana.conversation, None, fault)
    ana.say(echo(THREE_PARTS))
    assert firsts(ana.heard()) == ["first", "other", "third"]
    [delivery], [item], [finding] = ana.deliveries(status="unknown"), ana.inbox(), ana.findings()
    cause = delivery["attempts"][-1]["error"]["message"]
    assert (item["kind"], item["delivery_id"]) == ("failed_delivery", delivery["id"]) and cause in item[
        "reason"
    ]
    assert finding["code"] == "delivery_unknown" and cause in finding["detail"]
    ana.resend(delivery["id"])
    assert firsts(ana.heard()[3:]) == ["other"] and ana.inbox() == []
    ana.resend(delivery["id"])
    assert firsts(ana.heard()[4:]) == ["first", "other", "third"]


def test_a_blocked_bot_is_seen_with_its_cause_and_later_replies_are_still_tried(ana, kind):
    ana.platform.script(ana.conversation, None, "blocked")
    ana.say(echo(THREE_PARTS))
    assert firsts(ana.heard()) == ["first"]
    cause = {"telegram": "blocked by the user", "whatsapp": "cannot deliver", "slack": "not_in_channel"}[kind]
    [item], [finding] = ana.inbox(), ana.findings()
    assert cause in item["reason"] and cause in finding["detail"]
    assert ana.ask("Back") == "Re: Back"
    ana.resend(item["delivery_id"])
    assert firsts(ana.heard()[2:]) == ["other", "third"]


def test_a_bad_token_keeps_the_reply_and_is_in_no_error(ana):
    ana.platform.script(ana.conversation, "401")
    assert ana.ask("Hello") == "Re: Hello"
    error = ana.deliveries()[0]["attempts"][0]["error"]
    assert error["code"] == "bad_token" and ana.platform.token not in json.dumps(ana.deliveries())


def test_slacks_own_error_may_have_posted_so_it_is_not_repeated(customer):
    ana = customer("slack")
    ana.platform.script(ana.conversation, "internal_error")
    ana.say("Hello")
    assert ana.heard() == [] and ana.deliveries()[0]["status"] == "unknown"


@pytest.mark.parametrize("when", ["at once", "later"])
def test_whatsapps_closed_window_is_seen_whenever_it_is_reported(customer, when):
    ana = customer("whatsapp")
    ana.platform.script(ana.conversation, "window" if when == "at once" else None)
    ana.say("Hello")
    for sent in ana.heard() and ana.has(1):
        for status in (("sent",), ("failed", 131047), ("failed", 131047), ("delivered",)):
            ana.deliver(ana.platform.status(sent, *status))
    [item], [finding], count = ana.inbox(), ana.findings(), len(ana.heard())
    assert "24 hours" in item["reason"] and "24 hours" in finding["detail"]
    ana.resend(item["delivery_id"])
    assert ana.heard()[count:] == ["Re: Hello"] and ana.inbox() == []


def test_whatsapps_report_settles_an_unknown_send(customer):
    ana = customer("whatsapp")
    ana.platform.script(ana.conversation, "drop")
    ana.ask("Hello")
    assert len(ana.inbox()) == 1
    ana.deliver(ana.platform.status(ana.has(1)[0], "delivered"))
    assert ana.inbox() == [] and ana.deliveries()[0]["status"] == "delivered"


@pytest.mark.slow
@pytest.mark.parametrize(("report", "status"), [(["sent"], "delivered"), (["failed", 131026], "failed")])
def test_a_report_that_comes_before_the_sends_own_answer_counts(customer, report, status):
    ana = customer("whatsapp")
    ana.platform.script(ana.conversation, "hang")
    ana.say("Hello")
    ana.deliver(ana.platform.status(ana.has(1)[0], *report))
    assert ana.heard() == ["Re: Hello"] and ana.deliveries()[0]["status"] == status


def test_a_telegram_group_is_followed_to_its_new_id_and_nobody_is_mentioned(customer):
    ana = customer("telegram", group=number())
    ana.platform.moved[ana.conversation] = moved = f"-{number()}"
    ana.say(echo("Ask **@someone** or a@b.example"))
    [sent] = wait_until(lambda: ana.platform.sent[moved])
    assert sent.written == "Ask <code>@someone</code> or a@b.example"


def test_a_file_that_a_tool_attaches_follows_the_text(ana):
    ana.say("invoice please")
    text, attached = ana.has(2)
    assert (text.text, attached.file.name, attached.file.data[:4]) == (
        "Re: invoice please",
        "invoice.pdf",
        b"%PDF",
    )


def test_a_button_confirms_a_call_once_and_shows_the_customers_words_as_they_are(ana):
    ana.say("refund [A7](https://x.example) **now**")
    [asked] = ana.has(1)
    assert "[A7](https://x.example) **now**" in asked.text and list(asked.buttons) == ["Yes", "No"]
    for label in ("Yes", "Yes", "No"):
        ana.press(asked.buttons[label])
    assert len(ana.heard()) == 2 and ana.heard()[1].startswith("Refunded") and len(ana.refunds()) == 1


def test_a_slack_button_still_works_once_a_thread_was_started_on_its_message(customer):
    ana = customer("slack")
    ana.say("refund A7")
    ana.deliver(ana.platform.click(ana.person, ana.has(1)[0].buttons["Yes"], ts="1.1", thread_ts="1.1"))
    assert ana.heard()[1:] == ["Refunded A7."]


def test_a_call_can_be_denied_or_confirmed_in_words(ana):
    ana.say("refund A7")
    ana.press(ana.has(1)[0].buttons["No"])
    assert ana.heard()[1:] == ["Not done."]
    ana.ask("refund A8")
    assert ana.ask("yes") == "Refunded A8." and ana.refunds() == ["A8"]


def test_another_customer_cannot_use_the_button(ana, customer, kind):
    ben = customer(kind)
    ana.say("refund A7")
    ben.ask("Hello")
    for data in (ana.has(1)[0].buttons["Yes"], "y:", "nonsense", f"0:{ana.turns()[0]['id']}"):
        ben.press(data)
    assert [each["status"] for each in ana.turns()[0]["approvals"]] == ["pending"] and len(ben.turns()) == 1


@pytest.mark.parametrize("kind", ["telegram", "slack"])
def test_in_a_group_only_the_person_who_asked_can_confirm(customer, kind):
    ana = customer(kind, group=number())
    ben = customer(kind, group=ana.group)
    ana.say("refund A7")
    yes = ana.has(1)[0].buttons["Yes"]
    ben.ask("yes")
    ben.press(yes)
    assert wait_until(lambda: ben.platform.notices[str(ben.person)]) == ["This question is not open to you."]
    assert ana.turns()[0]["approvals"][0]["status"] == "pending"
    ana.press(yes)
    assert ana.heard()[-1] == "Refunded A7." and ana.refunds() == ["A7"]


def test_hurrying_a_pending_reply_does_not_repeat_its_unknown_part(customer):
    ana = customer("telegram")
    ana.platform.script(ana.conversation, "drop", "429")
    ana.say(echo(THREE_PARTS))
    [delivery] = wait_until(lambda: [each for each in ana.deliveries(status="pending") if each["attempts"]])
    ana.resend(delivery["id"])
    assert firsts(ana.heard()) == ["first", "other", "third"] and ana.deliveries()[0]["status"] == "unknown"


def test_a_persons_reply_can_have_a_file(customer):
    ana = customer("telegram")
    ana.ask("Hello")
    file = ok(ana.http.post("/v1/files", files={"file": ("label.pdf", b"%PDF", "application/pdf")}))
    ana.reply(ana.id, [{"type": "text", "text": "Here."}, {"type": "file", "file": {"file_id": file["id"]}}])
    assert [(each.text, each.file) for each in ana.has(3)[1:]] == [
        ("Here.", None),
        ("", (b"%PDF", "application/pdf", "label.pdf")),
    ]
    assert ana.ask("history please") == "None."


def test_the_reply_to_an_edit_goes_where_the_old_turns_would_have(customer):
    ana = customer("alone")
    ana.switch("broken")
    ana.say("Helo")
    assert ana.heard() == []
    ana.switch("broken", on=False)
    ok(ana.http.post(path(ana.id, "/turns"), json={"replaces": ana.turns()[0]["id"], "input": "Hello"}))
    assert ana.heard() == ["Re: Hello"] and ana.inbox() == []


def test_the_second_of_two_people_who_resend_a_failed_reply_does_not_repeat_it(customer):
    ana = customer("telegram")
    ana.platform.script(ana.conversation, "blocked")
    ana.say("Hello")
    assert ana.heard() == []
    [item] = ana.inbox()
    assert item["reason"].endswith("blocked by the user. Turnlane has given up.")
    for status in (202, 409):
        assert (
            ana.http.post(f"/v1/deliveries/{item['delivery_id']}/resend?if_status=failed").status_code
            == status
        )
        assert ana.heard() == ["Re: Hello"]


def test_a_late_copy_of_a_report_says_nothing_of_a_resend(customer):
    ana = customer("whatsapp")
    ana.ask("Hello")
    report = ana.deliver(ana.platform.status(ana.has(1)[0], "failed", 131047))
    ana.resend(ana.inbox()[0]["delivery_id"])
    assert len(ana.heard()) == 2
    ana.deliver(report)
    assert ana.inbox() == []


def open_question(ana):
    """Makes the last turn one that has asked. Returns the data of its button Yes."""
    turn, question = ana.turns()[-1]["id"], {"id": "question_1", "value": {"options": ["Yes", "No"]}}
    ana.stack.sql(f"UPDATE turns SET question = '{json.dumps(question)}' WHERE id = '{turn}'")
    return f"0:{turn}"


def test_a_questions_button_answers_it_once_even_if_the_sessions_agent_is_gone(customer):
    ana = customer("telegram")
    ana.ask("Hello")
    yes = open_question(ana)
    ana.stack.sql(f"UPDATE sessions SET agent = 'gone' WHERE id = '{ana.id}'")
    ana.press(yes), ana.press(yes)
    assert ana.heard() == ["Re: Hello", "Re: Yes"]


def test_a_questions_button_yes_does_not_confirm_a_call_that_was_asked_about_since(customer):
    ana = customer("telegram")
    ana.ask("Hello")
    yes = open_question(ana)
    ok(ana.http.post(path(ana.id, "/turns"), json={"event": "Late:\nrefund A7"}, params={"wait": 60}))
    assert ana.has(2)[1].buttons
    ana.press(yes)
    assert ana.heard()[2:] == ["Re: Yes"] and ana.refunds() == []
