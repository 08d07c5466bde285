"""An agent's question reaches every kind of client, and an answer reaches only the question that it is for."""

import openai
import pytest

from tests.support.api import error_of, ok, path, unique
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

SEAT = {"question": "Which seat?", "options": ["Window", "Aisle"]}
TEXTS = ["Which seat?\n\n- Window\n- Aisle", '{"meals":[1,2]}', 'Booked ["Aisle", "2"]']


@pytest.fixture
def sdk(shop):
    env = shop.stack.env
    with openai.OpenAI(base_url=f"{env['TURNLANE_URL']}/v1", api_key=env["TURNLANE_API_KEY"]) as client:
        yield client


def answer(shop, session, value, asking, headers=None, **more):
    body = {"resume": value, "question_id": asking["question"]["id"], **more}
    return shop.http.post(path(session, "/turns?wait=60"), json=body, headers=headers)


def at_the_meal(shop):
    session = unique()
    return session, ok(answer(shop, session, "Aisle", shop.run(session, "Book.", agent="asking")))


def test_a_second_click_does_not_answer_the_next_question(shop):
    session, once = unique(), {"Idempotency-Key": "once"}
    with Receiver() as receiver:
        seat = shop.run(session, "Book.", agent="asking", callback_url=receiver.url)
        meal = ok(answer(shop, session, "Aisle", seat, once))
        wait_until(lambda: len(receiver.accepted()) == 2)
    for turn, callback in zip((seat, meal), receiver.accepted(), strict=True):
        assert turn["question"]["id"].encode() in callback.body
    assert seat["question"]["value"] == SEAT
    assert ok(answer(shop, session, "Aisle", seat, once))["id"] == meal["id"]
    assert error_of(answer(shop, session, "Window", seat), 409)["code"] == "no_question"
    assert ok(answer(shop, session, False, meal))["output_text"] == 'Booked ["Aisle", false]'


def test_a_persons_reply_closes_a_question_and_an_instruction_does_not(shop):
    for role, status in (("system", 200), ("assistant", 409)):
        session, meal = at_the_meal(shop)
        ok(
            shop.http.post(
                path(session, "/messages?wait=60"), json={"messages": [{"role": role, "content": "Hi"}]}
            )
        )
        assert ok(answer(shop, session, 1, meal), status).get("status", "completed") == "completed"


def test_an_answer_keeps_its_type_through_a_pause_a_retry_and_a_regeneration(shop):
    (session, meal), value = at_the_meal(shop), {"needs": unique("kitchen")}
    booked = f'Booked ["Aisle", {{"needs": "{value["needs"]}"}}]'
    failed = ok(answer(shop, session, value, meal))
    assert failed["status"] == "failed"
    (shop.stack.folder / value["needs"]).touch()
    retried = ok(shop.http.post(f"/v1/turns/{failed['id']}/retry?wait=60"))
    again = ok(shop.http.post(path(session, "/turns?wait=60"), json={"replaces": retried["id"]}))
    assert [retried["output_text"], again["output_text"]] == [booked, booked]

    session, meal = at_the_meal(shop)
    ok(shop.http.patch(path(session), json={"paused": True}))
    assert ok(answer(shop, session, value, meal))["skipped"] == "paused"
    ok(shop.http.patch(path(session), json={"paused": False, "answer": True}))
    assert shop.wait(shop.turns(session)[-1])["output_text"] == booked


@pytest.mark.parametrize("on_busy", ["merge", "interrupt"])
def test_a_message_is_never_joined_to_an_answer(shop, on_busy):
    session, _ = at_the_meal(shop)
    turns = [
        ok(shop.http.post(path(session, "/turns"), json=body | {"on_busy": on_busy}))
        for body in ({"resume": False}, {"input": "Another."})
    ]
    assert [shop.wait(turn)["output_text"] for turn in turns] == ['Booked ["Aisle", false]', "Which seat?"]


def test_a_browser_answers_within_its_limits(shop):
    session, meal = at_the_meal(shop)
    browser = {"Authorization": f"Bearer {shop.token(session)}"}
    for value, more in ((["x" * 32_000], {}), (1, {"input": "2"})):
        assert error_of(answer(shop, session, value, meal, browser, **more), 400)["param"] == "resume"
    assert ok(answer(shop, session, {"n": 1}, meal, browser))["output_text"] == 'Booked ["Aisle", {"n": 1}]'
    assert error_of(answer(shop, session, 2, meal, browser), 409)["code"] == "no_question"


@pytest.mark.parametrize("stream", [False, True])
def test_chat_completions_put_a_question_as_text(sdk, stream):
    messages, headers, questions = [], {"Turnlane-Session": unique()}, []
    for text in ("Book.", "Aisle", "2"):
        messages.append({"role": "user", "content": text})
        made = sdk.chat.completions.create(
            model="asking", messages=messages, extra_headers=headers, stream=stream
        )
        pieces = list(made) if stream else [made]
        said = (each.choices[0].delta if stream else each.choices[0].message for each in pieces)
        messages.append({"role": "assistant", "content": "".join(each.content or "" for each in said)})
        questions.append(pieces[-1].model_extra.get("question", {}).get("value"))
    assert ([each["content"] for each in messages[1::2]], questions) == (
        TEXTS,
        [SEAT, {"meals": [1, 2]}, None],
    )


@pytest.mark.parametrize("stream", [False, True])
def test_responses_put_a_question_as_text_and_a_branch_answers_it_anew(sdk, stream):
    def respond(text, after):
        options = {"model": "asking", "input": text, "previous_response_id": after and after.id}
        if not stream:
            return sdk.responses.create(**options)
        events = list(sdk.responses.create(**options, stream=True))
        assert "".join(getattr(each, "delta", "") for each in events) == events[-1].response.output_text
        return events[-1].response

    seat = respond("Book.", None)
    meal = respond("Aisle", seat)
    assert [each.output_text for each in (seat, meal, respond("2", meal))] == TEXTS
    assert (seat.question["value"], respond("1", meal).output_text) == (SEAT, 'Booked ["Aisle", "1"]')
