"""A customer whose client shows only text is asked in words, and answers in words."""

import json

import pytest

from tests.support.api import ok, unique
from tests.support.model_server import calls, say
from tests.support.waiting import wait_until
from turnlane.sdk import AgentHarness

QUESTION = "Please confirm: close account (name: A). Answer yes or no."


@pytest.mark.parametrize(
    ("said", "status", "reply", "acts"),
    [(" Yes! ", "approved", "close_account A done", ["close_account A"]), ("no", "denied", "Not done.", [])],
)
def test_a_plain_answer_decides_and_its_reply_is_the_outcome(ana, said, status, reply, acts):
    asking = ana.say("close_account A")
    assert asking["output_text"] == asking["approvals"][0]["prompt"] == QUESTION
    turn = ana.say(said)
    [approval] = ana.listed("approvals")
    assert (approval["status"], approval["decided_with"], approval["decision_turn_id"]) == (
        status,
        "message",
        turn["id"],
    )
    assert ana.say("yes")["output_text"] == "Re: yes"
    assert ana.heard()[:2] == [QUESTION, reply] and ana.acts() == acts


def test_a_yes_decides_nothing_unless_it_answers_the_question(ana):
    ana.send("hold on\nclose_account A")
    early = ana.send("yes")
    ana.switch("go")
    assert ana.wait(early)["output_text"] == "Re: yes"
    ana.say("yes")
    ana.say("close_account A")
    ana.say("yes, but not today")
    ana.say("refund A7")
    ana.say("yes")
    ana.say("close_account A")
    ana.pause()
    ana.say("yes")
    assert [each["status"] for each in ana.listed("approvals")] == ["pending"] * 2 and ana.acts() == []


def test_one_yes_confirms_all_that_was_asked_together(ana, model):
    ana.agent, text = "front-model", unique("close")
    model.on(
        text, calls(("close_account", {"name": "A"}), ("close_account", {"name": "B"}), text="Of course.")
    )
    assert sorted(ana.say(text)["output_text"].split("\n\n")) == [
        "Close account A?",
        "Close account B?",
        "Of course.",
    ]
    ana.say("yes")
    wait_until(lambda: [each["call_status"] for each in ana.listed("approvals")] == ["succeeded"] * 2)
    assert sorted(ana.acts()) == ["close_account A", "close_account B"]


@pytest.mark.parametrize("stream", [False, True])
def test_chat_completions_show_the_question_and_take_the_answer(ana, model, stream):
    text = unique("close")
    model.on(text, calls(("close_account", {"name": "A"})), say("Closed."))
    messages = []

    def complete(said):
        messages.append({"role": "user", "content": said})
        body = {"model": "front-model", "messages": messages, "stream": stream}
        answer = ana.http.post("/v1/chat/completions", json=body, headers={"Turnlane-Session": ana.id})
        chunks = [json.loads(line[6:]) for line in answer.text.splitlines() if line.startswith("data: {")]
        pieces = [each["choices"][0]["delta"] for each in chunks] or [ok(answer)["choices"][0]["message"]]
        messages.append({"role": "assistant", "content": "".join(each.get("content", "") for each in pieces)})
        return messages[-1]["content"]

    assert complete(text) == "Close account A?"
    assert complete("Yes") and ana.acts() == ["close_account A"]
    complete("Thanks")
    assert [each for each in ana.history() if each in (text, "Yes", "Thanks")] == [text, "Yes", "Thanks"]


def unkept(ana, *texts, **more):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    body = {"model": "front", "messages": messages, **more}
    return ok(ana.http.post("/v1/chat/completions", json=body))["choices"][0]["message"]["content"]


def test_a_chat_completion_with_no_session_takes_the_answer_once_and_from_the_same_customer(ana):
    asking = ("Hi", "Hello.", "close_account A")
    assert [unkept(ana, *asking, user="ana") for _ in range(2)] == [QUESTION] * 2
    assert unkept(ana, *asking, QUESTION, "yes", user="bob") == "Re: yes"
    assert unkept(ana, *asking, "Do you like it?", "yes", user="ana") == "Re: yes"
    assert unkept(ana, *asking, QUESTION, "Yes", user="ana") == "close_account A done"
    assert unkept(ana, *asking, QUESTION, "Yes", user="ana") == "Re: Yes"
    assert unkept(ana, "close_account A") == QUESTION
    assert unkept(ana, "close_account A", QUESTION, "no") == "Not done."
    wait_until(lambda: not ana.listed("approvals"))


def test_a_chat_completion_with_no_session_makes_all_calls_that_one_yes_confirms(ana, model):
    text, names = unique("close"), [unique(), unique()]
    model.on(text, calls(*(("close_account", {"name": name}) for name in names)))
    unkept(ana, text, unkept(ana, text, model="front-model"), "yes", model="front-model")

    def acts():
        return "".join(file.read_text() for file in ana.stack.folder.glob("acts unstored*"))

    wait_until(lambda: [acts().count(name) for name in names] == [1, 1])


def test_a_response_shows_the_question_and_takes_the_answer(ana):
    def respond(text, **more):
        return ok(ana.http.post("/v1/responses", json={"model": "front", "input": text, **more}))

    asking = respond("close_account A")
    assert asking["output"][0]["content"][0]["text"] == QUESTION
    done = respond("yes", previous_response_id=asking["id"])
    assert done["output"][0]["content"][0]["text"] == "close_account A done"


def test_the_harness_asks_and_takes_the_answer_too():
    def close_account(name: str):
        return "Closed."

    def reply(turn):
        return turn.approval.result if turn.approval else turn.call_tool("close_account", name="A")

    harness = AgentHarness(reply, tools=[close_account], tool_rules={"close_account": {"approval": "user"}})
    assert (harness.chat("a", "Close it"), harness.chat("a", "yes")) == (QUESTION, "Closed.")
