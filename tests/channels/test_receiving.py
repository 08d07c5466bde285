import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok, path
from tests.support.platforms.base import Hook, number
from tests.support.platforms.slack import BOT
from tests.support.platforms.whatsapp import NUMBER
from tests.support.waiting import wait_until


def test_a_message_gets_its_reply_in_a_session_and_a_scope_of_that_person(ana, kind):
    assert ana.ask("Hello <there> & welcome") == "Re: Hello <there> & welcome"
    [turn] = ana.turns()
    assert (turn["session_id"], turn["scope"], turn["agent"]) == (ana.id, ana.scope, "counter")
    assert turn["metadata"]["channel"].items() >= {"name": kind, "kind": kind, "is_group": False}.items()
    assert [each["status"] for each in ana.deliveries()] == ["delivered"]
    assert [each["code"] for each in ana.findings()] == ["answered"]


def test_copies_that_arrive_together_or_later_are_one_turn(ana):
    hook = ana.message("Once")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(ana.deliver, [hook] * 6))
    assert ana.heard() == ["Re: Once"]
    ana.deliver(hook)
    assert len(ana.turns()) == 1
    assert ana.ask("Once") == "Re: Once" and len(ana.turns()) == 2


def test_a_late_copy_does_not_bring_back_an_erased_session(ana):
    hook = ana.say("Forget me")
    ana.heard()
    ok(ana.http.delete(path(ana.id)))
    ana.deliver(hook)
    assert not ana.exists()


def test_a_forged_request_is_refused_and_shows_in_the_health_until_a_real_one_comes(ana, kind):
    def health():
        return next(each for each in ok(ana.http.get("/v1/channels"))["data"] if each["id"] == kind)

    real = ana.message("Pay me")
    wrong = {name: value[:-1] + "~" if "Type" not in name else value for name, value in real.headers.items()}
    forged = [
        Hook(real.body, {}),
        Hook(real.body, wrong),
        Hook(real.body, dict.fromkeys(wrong, "é".encode())),
    ]
    if kind != "telegram":
        forged.append(real._replace(body=real.body.replace(b"Pay me", b"Pay us")))
    assert {ana.platform.post(ana.url, hook).status_code for hook in forged} == {403}
    assert not ana.exists() and "secret_env" in health()["problems"][0]
    ana.ask("Hello")
    assert (health()["status"], health()["problems"]) == ("ok", [])


def test_a_recorded_request_is_refused_once_it_is_old(customer):
    ana, ben = customer("slack"), customer("whatsapp")
    assert ana.platform.post(ana.url, ana.message("Again", age=400)).status_code == 403
    ben.say("Again", timestamp=str(int(time.time()) - 9 * 86_400))
    assert not ana.exists() and not ben.exists()


def test_bad_requests_get_clear_errors(customer):
    ana = customer("telegram")
    headers = ana.message("x").headers
    for body, status in (
        (b"{", 400),
        (b"[]", 400),
        (b'{"message": {"from": {}}, "x": 1}', 200),
        (b" " * 5 * 2**20, 413),
    ):
        assert ana.platform.post(ana.url, Hook(body, headers)).status_code == status
    assert ana.platform.post(f"{ana.url}x", ana.message("x")).json()["error"]["code"] == "channel_not_found"
    assert ana.ask("nul\x00 and \ud800").startswith("Re: nul")


def test_edits_echoes_statuses_and_other_bots_start_nothing(customer):
    ana, ben, cy = customer("telegram"), customer("whatsapp"), customer("slack")
    ana.say("Edited", update="edited_message")
    ana.say("Beep", **{"from": {"id": ana.person, "is_bot": True, "first_name": "Bot"}})
    ana.say("", new_chat_title="No text")
    whatsapp = ben.platform
    for kind in ("edit", "revoke", "reaction"):
        ben.deliver(whatsapp.sign(whatsapp.value(ben.person, kind, {"body": "x"})))
    ben.deliver(whatsapp.sign(whatsapp.value(ben.person, "text", {"body": "x"}), field="smb_message_echoes"))
    ben.deliver(
        whatsapp.sign({"statuses": [{"id": "w", "status": "read", "biz_opaque_callback_data": "a:b"}]})
    )
    for fields in ({"bot_id": "B1"}, {"user": BOT}, {"subtype": "message_changed"}, {"edited": {"ts": "1"}}):
        cy.say("Beep", **fields)
    assert not any(each.exists() for each in (ana, ben, cy))


def test_a_batch_is_all_its_turns_and_no_two_people_share_a_memory(customer):
    ana, ben = customer("whatsapp"), customer("whatsapp")
    whatsapp = ana.platform
    first, second = (whatsapp.value(each.person, "text", {"body": "remember tea"}) for each in (ana, ben))
    second["messages"][0]["text"]["body"] = "Hello"
    first["messages"] += second["messages"]
    ana.deliver(whatsapp.sign(first, whatsapp.value(ben.person, "location", {"latitude": 1.5})))
    assert ana.heard() == ["Re: remember tea"]
    assert [turn["input"][0]["content"] for turn in ben.turns()] == ["Hello", '[location: {"latitude":1.5}]']
    assert (ana.ask("recall it"), ben.ask("recall it")) == ("tea", "Nothing.")


def test_people_with_a_username_and_no_number_are_answered_apart(customer):
    ana, ben = customer("whatsapp"), customer("whatsapp")
    assert [each.ask(f"I am {each.person}", **{"from": ""}) for each in (ana, ben)] == [
        f"Re: I am {ana.person}",
        f"Re: I am {ben.person}",
    ]
    value = ana.platform.value(ana.person, "text", {"body": "Who?"}, **{"from": "", "from_user_id": ""})
    ana.deliver(ana.platform.sign(value))
    assert ana.stack.sql("SELECT 1 FROM sessions WHERE id LIKE 'whatsapp:%:' OR id LIKE '%None'") == []


def test_a_person_with_only_a_number_is_answered_at_it(customer):
    ana = customer("whatsapp")
    value = ana.platform.value(ana.person, "text", {"body": "Hi"}, from_user_id=None) | {"contacts": []}
    ana.deliver(ana.platform.sign(value))
    assert wait_until(lambda: ana.platform.sent[f"{NUMBER}:1555{ana.person}"])[0].text == "Re: Hi"


def test_the_same_message_on_another_tenants_channel_is_that_tenants_own(customer, channel_stack):
    ana = customer("whatsapp")
    rival = customer("rival", person=ana.person, key=channel_stack.new_key("rival"))
    rival.deliver(ana.say("remember tea"))
    ana.has(2)
    assert [turn["tenant"] for turn in (*ana.turns(), *rival.turns())] == ["default", "rival"]
    assert [each["id"] for each in ok(rival.http.get("/v1/channels"))["data"]] == ["rival"]
    ana.heard(), rival.heard()
    for sent in ana.has(2):
        rival.deliver(ana.platform.status(sent, "failed", 131026))
    assert [each.deliveries()[0]["status"] for each in (ana, rival)] == ["delivered", "failed"]


def test_a_burst_gets_one_reply_and_typing_is_shown_meanwhile(customer):
    ana = customer("patient")
    for hook in [ana.message(text) for text in ("hold on", "my parcel", "is late")]:
        ana.deliver(hook)
        ana.deliver(hook)
    wait_until(lambda: ana.platform.typing[ana.conversation])
    ana.switch("go")
    assert ana.heard() == ["Re: hold on\nmy parcel\nis late"]


@pytest.mark.parametrize("kind", ["whatsapp", "slack"])
def test_typing_is_shown_on_the_other_platforms(customer, kind):
    ana = customer(kind, group=number() if kind == "slack" else None)
    ana.say("hold on")
    wait_until(lambda: ana.platform.typing[ana.conversation])
    ana.switch("go")
    assert len(ana.heard()) == 1


@pytest.mark.parametrize("first", ["message", "app_mention"])
def test_a_mention_and_its_twin_are_one_turn_whichever_comes_first(customer, first):
    group = number()
    ana = customer("slack", group=group)
    for event in sorted(["message", "app_mention"], key=first.__ne__):
        ana.say("Hello", type=event, ts=f"{group}.000100", thread_ts=None)
    assert ana.heard() == [f"Re: U{ana.person} wrote: Hello"] and len(ana.turns()) == 1


def test_in_a_slack_channel_the_bot_follows_only_threads_that_it_was_called_to(customer):
    ana = customer("slack", group=number())
    ana.say("Among us", mention=False)
    assert not ana.exists()
    ana.ask("Hello")
    assert ana.ask("And then?", mention=False).endswith("wrote: And then?")


@pytest.mark.parametrize("kind", ["telegram", "slack"])
def test_a_group_has_its_own_memory_and_each_member_their_own_turn(customer, kind):
    alone = customer(kind)
    ana = customer(kind, group=number(), person=alone.person)
    ben = customer(kind, group=ana.group)
    alone.ask("remember a secret")
    assert ana.ask("recall it") == "Nothing."
    ana.say("hold on")
    wait_until(lambda: ana.turns()[-1]["status"] == "running")
    ana.say("one"), ana.say("two"), ben.say("three")
    ana.switch("go")
    assert [text.count("wrote:") for text in ana.heard()[1:]] == [1, 2, 1]


def test_a_telegram_topic_is_a_session_of_its_own(customer):
    ana = customer("telegram", group=number())
    ana.say("Hi", is_topic_message=True, message_thread_id=7)
    wait_until(lambda: ana.platform.sent[f"{ana.conversation}:7"])
    assert not ana.exists()


def test_handshakes(customer):
    ana, cy = customer("whatsapp"), customer("slack")
    challenge = cy.platform.post(cy.url, cy.platform.sign({"type": "url_verification", "challenge": "<b>1"}))
    assert (challenge.text, challenge.headers["Content-Type"]) == ("<b>1", "text/plain; charset=utf-8")
    lines = ana.stack.cli("channels", "check", "whatsapp", "--url", "https://bot.example/", check=True).stdout
    assert "Callback URL: https://bot.example/channels/whatsapp" in lines
    token = lines.partition("Verify token: ")[2].split()[0]
    asked = {"hub.mode": "subscribe", "hub.challenge": "42"}
    assert ana.http.get(ana.url, params=asked | {"hub.verify_token": token}).text == "42"
    assert ana.http.get(ana.url, params=asked | {"hub.verify_token": "guess"}).status_code == 403


def test_an_automatic_reply_at_the_other_end_does_not_start_an_endless_loop(customer):
    ana = customer("wary")
    for _ in range(8):
        ana.say("I am out of the office.")
        ana.heard()
    assert 4 <= len(ana.heard()) <= 5 and {each["kind"] for each in ana.inbox()} == {"paused_message"}
    assert len(ana.turns()) == 8


def test_a_loop_is_ended_also_if_other_turns_come_between_its_messages(customer):
    ana = customer("wary")
    ana.ask("Hello")
    for _ in range(3):
        ana.say("I am out of the office.")
        ok(ana.http.post(path(ana.id, "/turns"), json={"event": "Shipped"}, params={"wait": 60}))
    assert ana.session(ana.id)["paused"]


@pytest.mark.parametrize("note", ["", "By Friday"])
def test_a_whatsapp_order_reaches_the_agent_with_its_products(customer, note):
    ana = customer("whatsapp")
    order = {"catalog_id": "1", "text": note, "product_items": [{"product_retailer_id": "kettle"}]}
    ana.deliver(ana.platform.sign(ana.platform.value(ana.person, "order", order)))
    [reply] = ana.heard()
    assert "kettle" in reply and note in reply


def test_a_used_up_budget_keeps_the_message_waiting(customer, channel_stack):
    ana = customer("thrifty", key=channel_stack.new_key("thrifty"))
    channel_stack.sql("UPDATE tenants SET budget = 0 WHERE name = 'thrifty'")
    ana.say("Anyone?")
    wait_until(lambda: ana.turns()[0]["waiting_for"] == "budget")
    channel_stack.sql("UPDATE tenants SET budget = NULL WHERE name = 'thrifty'")
    assert ana.heard() == ["Re: Anyone?"]


def test_a_handoff_stands(customer):
    ana = customer("telegram")
    ana.ask("Hello")
    ana.run(ana.id, "Over to you", agent="stand_by", handoff=True)
    assert ana.ask("Still there?") == "Standing by."
    assert json.dumps(ana.heard()).count("Standing") == 1
