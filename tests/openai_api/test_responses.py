import threading
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import openai
import pytest
from openai.types import ReasoningEffort
from pydantic import BaseModel

from tests.openai_api.service import WEATHER
from tests.support.model_server import calls, fail, hang, say
from tests.support.waiting import wait_until

IMAGE = "data:image/png;base64,AAAA"


def test_a_blocking_response_is_a_turn_of_a_hidden_session(service, client, text):
    response = client.responses.create(model="chat", input=text, metadata={"order": "7"})
    assert (response.status, response.output_text) == ("completed", f"echo: {text}")
    assert (response.usage.total_tokens, response.metadata) == (15, {"order": "7"})
    assert client.responses.retrieve(response.id) == response
    turn = service.stack.http.get(f"/v1/turns/{response.id.replace('resp', 'turn')}").json()
    assert turn["output_text"] == response.output_text
    assert turn["session_id"] not in service.stack.http.get("/v1/sessions").text


def test_settings_reach_the_model_in_chat_form_and_are_given_back(client, model, text):
    response = client.responses.create(
        model="chat",
        input=text,
        instructions="Be brief.",
        temperature=0,
        top_p=0.5,
        max_output_tokens=50,
        reasoning={"effort": "low"},
        tools=[WEATHER],
        tool_choice={"type": "function", "name": "weather"},
        parallel_tool_calls=False,
        user="someone",
    )
    body = model.requests_for(text)[0].body
    assert body == {
        "model": "stand-in",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": 0,
        "top_p": 0.5,
        "max_tokens": 50,
        "reasoning_effort": "low",
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": WEATHER["parameters"]}}],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "parallel_tool_calls": False,
    }
    stored = client.responses.retrieve(response.id)
    assert (stored.instructions, stored.temperature, stored.user) == ("Be brief.", 0, "someone")
    assert (stored.tools[0].name, stored.tool_choice.name) == ("weather", "weather")


@pytest.mark.parametrize("effort", get_args(get_args(ReasoningEffort)[0]))
def test_every_reasoning_effort_of_the_sdk_reaches_the_model(client, model, text, effort):
    client.responses.create(model="chat", input=text, reasoning={"effort": effort})
    assert model.requests_for(text)[0].body["reasoning_effort"] == effort


def test_a_tool_may_say_that_it_is_not_deferred(client, model, text):
    client.responses.create(model="chat", input=text, tools=[WEATHER | {"defer_loading": False}])
    assert "defer_loading" not in model.requests_for(text)[0].body["tools"][0]["function"]


def test_a_call_may_be_required_of_the_agents_own_tools(client, model, text):
    client.responses.create(model="tooled", input=text, tool_choice="required")
    assert model.requests_for(text)[0].body["tool_choice"] == "required"


def test_structured_output_is_parsed(client, model, text):
    class City(BaseModel):
        name: str

    model.on(text, say('{"name": "Oslo"}'))
    assert client.responses.parse(model="chat", input=text, text_format=City).output_parsed == City(
        name="Oslo"
    )
    wanted = model.requests_for(text)[0].body["response_format"]["json_schema"]
    assert (wanted["name"], wanted["strict"], wanted["schema"]["required"]) == ("City", True, ["name"])


def test_a_history_sent_as_input_reaches_the_model_with_only_fields_that_it_knows(client, model, text):
    said = [{"type": "output_text", "text": "A cat.", "annotations": []}]
    picture = [{"type": "input_text", "text": "Look"}, {"type": "input_image", "image_url": IMAGE}]
    response = client.responses.create(
        model="chat",
        input=[
            {"role": "user", "content": picture},
            {
                "role": "assistant",
                "id": "msg_1",
                "status": "completed",
                "phase": "commentary",
                "content": said,
            },
            {"role": "user", "content": text},
        ],
    )
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    assert model.requests_for(text)[0].messages == [
        {"role": "user", "content": parts},
        {"role": "assistant", "content": "A cat."},
        {"role": "user", "content": text},
    ]
    first, second, third = client.responses.input_items.list(response.id, order="asc", limit=2)
    assert (first.content[1].image_url, second.phase, third.content[0].text) == (IMAGE, "commentary", text)


def test_a_client_tool_call_spans_two_requests(service, client, model, text):
    model.on(text, calls(("weather", {}), ("weather", {"day": 2}), text="Looking."), say("Sunny."))
    first = client.responses.create(model="chat", input=text, tools=[WEATHER])
    assert [item.type for item in first.output] == ["message", "function_call", "function_call"]
    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "sun"} for c in first.output[1:]
    ]
    with pytest.raises(openai.BadRequestError, match="not waiting"):
        wrong = [results[0] | {"call_id": "other"}]
        client.responses.create(model="chat", input=wrong, previous_response_id=first.id)
    second = client.responses.create(model="chat", input=results, previous_response_id=first.id)
    assert second.output_text == "Sunny."
    assert service.seen(text) == [text, "Looking.", "sun", "sun"]


def test_a_chain_is_not_copied_and_branches_do_not_see_each_other(service, client, text):
    def follow(previous, name):
        return client.responses.create(model="chat", input=f"{text} {name}", previous_response_id=previous.id)

    first = client.responses.create(model="chat", input=text, instructions="Only for the first.")
    follow(follow(first, "a"), "b")
    assert service.stack.sql("SELECT count(*) FROM messages WHERE message::text LIKE %s", [f"%{text}%"]) == [
        (6,)
    ]
    follow(follow(first, "c"), "d")
    assert service.seen(f"{text} b")[::2] == [text, f"{text} a", f"{text} b"]
    assert service.seen(f"{text} d")[::2] == [text, f"{text} c", f"{text} d"]


def test_simultaneous_followers_of_one_response_each_get_a_branch(service, client, text):
    first = client.responses.create(model="chat", input=text)
    inputs = [f"{text} {number}" for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda i: client.responses.create(model="chat", input=i, previous_response_id=first.id),
                inputs,
            )
        )
    assert [service.seen(sent)[::2] for sent in inputs] == [[text, sent] for sent in inputs]


def test_an_unfinished_response_can_be_followed_but_not_branched_from(service, client, model, text):
    model.on(text, say(release := threading.Event(), "Late."))
    first = client.responses.create(model="chat", input=text, background=True)
    follow = {"model": "chat", "input": f"{text} next", "previous_response_id": first.id, "background": True}
    second = client.responses.create(**follow)
    assert (second.status, second.output) == ("queued", [])
    with pytest.raises(openai.ConflictError, match="has not ended"):
        client.with_options(max_retries=0).responses.create(**follow)
    release.set()
    service.finished(second.id)
    assert service.seen(f"{text} next") == [text, "Late.", f"{text} next"]


def test_a_cancelled_response_stops_its_model_request(client, model, text):
    model.on(text, hang())
    response = client.responses.create(model="chat", input=text, background=True)
    (request,) = model.wait_for_requests(text=text)
    assert client.responses.cancel(response.id).status == "cancelled"
    assert request.closed.wait(60)
    assert list(client.responses.retrieve(response.id, stream=True))[-1].response.status == "cancelled"


def test_a_reply_that_was_cut_short_is_incomplete(client, model, text):
    model.on(text, say("Half", finish_reason="length"))
    response = client.responses.create(model="chat", input=text)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")


@pytest.mark.parametrize(("status", "answer"), [(400, 400), (401, 502)])
def test_a_failed_response_raises_and_is_not_sent_again(client, model, text, status, answer):
    model.on(text, fail(status))
    with pytest.raises(openai.APIStatusError) as raised:
        client.responses.create(model="chat", input=text)
    assert (raised.value.status_code, len(model.requests_for(text))) == (answer, 1)
    failed = client.responses.retrieve(raised.value.response.headers["Location"].rpartition("/")[2])
    assert (failed.status, failed.error.code) == ("failed", "server_error")


def test_a_slow_response_is_reported_before_the_client_times_out_and_retries(service, model, text):
    model.on(text, say(release := threading.Event(), "Late."))
    body, headers = {"model": "chat", "input": text}, {"X-Stainless-Read-Timeout": "0.2"}
    answer = service.stack.http.post("/v1/responses", json=body, headers=headers)
    assert (answer.status_code, answer.headers["x-should-retry"]) == (504, "false")
    release.set()
    assert service.finished(answer.headers["Location"].rpartition("/")[2]).output_text == "Late."


@pytest.mark.parametrize("place", ["alone", "conversation", "previous_response_id"])
def test_an_idempotency_key_gives_one_response(client, model, conversation, text, place):
    where = {
        "alone": {},
        "conversation": {"conversation": conversation},
        "previous_response_id": {
            "previous_response_id": client.responses.create(model="chat", input="hi").id
        },
    }[place]

    def send(sent):
        return client.responses.create(
            model="chat", input=sent, extra_headers={"Idempotency-Key": text}, **where
        )

    with ThreadPoolExecutor(4) as pool:
        (response_id,) = {response.id for response in pool.map(send, [text] * 4)}
    assert len(model.requests_for(text)) == 1
    with pytest.raises(openai.ConflictError, match="another request"):
        send("something else")
    assert client.responses.retrieve(response_id).output_text == f"echo: {text}"


def test_deleting_a_response_removes_its_text_from_its_chain_and_branches(service, client, text):
    first = client.responses.create(model="chat", input=text, instructions=text, metadata={"note": text})
    follow = {"model": "chat", "input": "more", "previous_response_id": first.id}
    followers = [client.responses.create(**follow) for _ in range(2)]
    client.responses.delete(first.id)
    assert service.tables_with(text) == set()
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(first.id)
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        client.responses.create(**follow)
    for follower in followers:
        last = client.responses.create(model="chat", input="last", previous_response_id=follower.id)
        assert service.seen("last") == ["more", "echo: more", "last"]
        client.responses.delete(follower.id)
        client.responses.delete(last.id)
    assert service.tables_with(first.id.removeprefix("resp_")) == {"audit"}


def test_deleting_a_response_removes_its_text_from_its_callback(service, client, conversation, text):
    response = client.responses.create(model="reporting", input=text, conversation=conversation)
    assert "deliveries" in service.tables_with(text)
    client.responses.delete(response.id)
    assert service.tables_with(text) == set()
    assert list(client.conversations.items.list(conversation)) == []


def test_deleting_a_running_response_ends_it(service, client, model, text):
    model.on(text, hang())
    response = client.responses.create(model="chat", input=text, background=True)
    (request,) = model.wait_for_requests(text=text)
    client.responses.delete(response.id)
    assert request.closed.wait(60)
    assert service.tables_with(text) == set()


@pytest.mark.parametrize("stream", [False, True])
def test_an_unstored_response_leaves_nothing(service, client, text, stream):
    first = client.responses.create(model="chat", input="kept")
    for previous in (None, first.id):
        answer = client.responses.create(
            model="chat", input=text, store=False, stream=stream, previous_response_id=previous
        )
        assert (list(answer)[-1].response if stream else answer).output_text == f"echo: {text}"
        assert service.tables_with(text) == set()
    assert service.seen(text) == ["kept", "echo: kept", text]
    assert client.responses.retrieve(first.id) == first


def test_an_unstored_response_is_erased_when_its_client_hangs_up(service, client, model, text):
    model.on(text, say(release := threading.Event(), "Late."))
    with client.responses.create(model="chat", input=text, store=False, stream=True):
        model.wait_for_requests(text=text)
        # Otherwise the expiry that covers for a dead web process would erase it, and pass this test.
        assert service.stack.sql(
            "UPDATE sessions SET expire_after_seconds = NULL, expires_at = NULL"
            " WHERE pk = (SELECT session_pk FROM turns WHERE turns::text LIKE %s) RETURNING pk",
            [f"%{text}%"],
        )
    release.set()
    wait_until(lambda: not service.tables_with(text))


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"model": "private"}, "model"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [WEATHER | {"defer_loading": True}]}, "tools[0].defer_loading"),
        ({"tool_choice": {"type": "function", "name": "absent"}}, "tool_choice"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"include": ["message.output_text.logprobs"]}, "include"),
        ({"top_logprobs": 3}, "top_logprobs"),
        ({"temprature": 1}, "temprature"),
        ({"text": {"format": {"type": "json_schema", "name": "a"}}}, "text.format.schema"),
        ({"input": []}, "input"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0].id"),
        ({"input": [{"type": "reasoning", "id": "msg_1"}]}, "input[0].type"),
        ({"input": [{"role": "user"}]}, "input[0].content"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}]},
            "input[0].content[0].file_id",
        ),
        ({"input": [{"type": "function_call_output", "call_id": "c", "output": ""}]}, "input"),
        ({"conversation": "a", "previous_response_id": "b"}, "conversation"),
        ({"conversation": "a", "store": False}, "store"),
        ({"background": True, "store": False}, "store"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, fields, param):
    with pytest.raises(openai.BadRequestError) as raised:
        client.responses.create(model="chat", input="hi", extra_body=fields)
    assert raised.value.param == param


def test_models_are_the_agents_open_to_the_key(client):
    names = [model.id for model in client.models.list()]
    assert "chat" in names and "private" not in names
    assert client.models.retrieve("chat").id == "chat"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("private")


def test_another_scope_cannot_reach_a_response(client, text):
    key = {"Idempotency-Key": text}
    response = client.responses.create(model="chat", input=text, extra_headers=key)
    other = client.with_options(default_headers={"Turnlane-Scope": "other"}).responses
    for call in (other.retrieve, other.cancel, other.delete, other.input_items.list):
        with pytest.raises(openai.NotFoundError):
            call(response.id)
    with pytest.raises(openai.BadRequestError):
        other.create(model="chat", input="hi", previous_response_id=response.id)
    assert other.create(model="chat", input=text, extra_headers=key).id != response.id
