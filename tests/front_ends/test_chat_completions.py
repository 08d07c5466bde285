"""/v1/chat/completions with the Python SDK, under strict validation."""

import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.openai_api.service import Service
from tests.support.api import ok, unique

LOCATE = [{"type": "function", "function": {"name": "locate", "parameters": {"type": "object"}}}]


@pytest.fixture(scope="module")
def client(shop):
    with Service(shop.stack, shop.model) as service:
        yield service.client


@pytest.fixture
def session():
    return unique()


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, client, session):
    def create(messages, model="scripted", headers=None, **options):
        headers = {"Turnlane-Session": session} | (headers or {})
        options |= {"model": model, "messages": messages, "extra_headers": headers}
        if not request.param:
            return client.chat.completions.create(**options).choices[0].message
        state = ChatCompletionStreamState()
        for chunk in client.chat.completions.create(stream=True, **options):
            state.handle_chunk(chunk)
        return state.get_final_completion().choices[0].message

    return create


def test_only_what_is_new_is_submitted_and_a_changed_message_is_an_edit(shop, ask, session):
    for _ in range(2):
        assert ask(chat("one")).content == "0: one"
    for _ in range(2):
        assert ask(chat("one", "forged", "two")).content == "2: two"
    assert ask(chat("one", "0: one", "deux")).content == "2: deux"
    assert (shop.texts(session), len(shop.turns(session))) == (["one", "0: one", "deux", "2: deux"], 3)


def test_a_client_that_sends_only_new_messages_loses_none(shop, ask, session):
    assert [ask(chat(text)).content for text in ("one", "yes", "yes")] == ["0: one", "2: yes", "4: yes"]


@pytest.mark.parametrize("window", [2, 3])
def test_a_client_that_sends_its_last_few_messages_edits_nothing_when_they_recur(shop, ask, session, window):
    seen = []
    for text in ("say Ok", "say Next", "say Ok", "say Else", "say Ok", "say Next"):
        seen.append({"role": "user", "content": text})
        (reply,) = {ask(seen[-window:]).content for _ in range(2)}
        seen.append({"role": "assistant", "content": reply})
    assert shop.texts(session) == [message["content"] for message in seen]


def test_a_retry_whose_first_try_never_arrived_is_not_taken_for_an_older_message(shop, client, session):
    def send(text, retries=0):
        headers = {"Turnlane-Session": session, "X-Stainless-Retry-Count": str(retries)}
        answer = client.chat.completions.create(model="scripted", messages=chat(text), extra_headers=headers)
        return answer.choices[0].message.content

    assert [send("one"), send("yes"), send("yes", retries=8)] == ["0: one", "2: yes", "2: yes"]
    last = shop.turns(session)[-1]["id"]
    shop.stack.sql(f"UPDATE turns SET finished_at = now() - interval '1 minute' WHERE id = '{last}'")
    assert send("yes", retries=1) == "4: yes"


def test_the_set_up_for_open_webui_edits_regenerates_and_keeps_titles_out(shop, ask, session):
    def send(text, message_id, task=""):
        headers = {"Turnlane-History": "whole", "Idempotency-Key": message_id, "Turnlane-Task": task}
        return ask(chat(text), headers=headers).content

    assert send("one", "a") == send("one", "a") == send("one", "b") == "0: one"
    assert send(title := unique("title"), "b", task="title_generation") == f"0: {title}"
    assert send("uno", "c") == "0: uno"
    assert (shop.texts(session), len(shop.turns(session))) == (["uno", "0: uno"], 3)
    assert not Service(shop.stack, shop.model).tables_with(title)


def test_a_chat_that_began_elsewhere_brings_its_history_and_system_text_is_added(shop, ask, session):
    ask([{"role": "system", "content": "In French."}, *chat("one", "1", text := unique())], "shop", seed=3)
    sent = shop.model.requests_for(text)[0]
    assert [each["content"] for each in sent.messages] == ["Be brief.\n\nIn French.", "one", "1", text]
    assert (sent.body["seed"], shop.texts(session)) == (3, ["one", "1", text, f"echo: {text}"])


def test_system_text_is_added_to_the_instructions_of_a_rollouts_candidate(shop, ask):
    ok(shop.stack.http.put("/v1/rollouts/scripted", json={"to": "shop", "percent": 100}))
    try:
        ask([{"role": "system", "content": "In French."}, *chat(text := unique())])
    finally:
        ok(shop.stack.http.delete("/v1/rollouts/scripted"))
    assert shop.model.requests_for(text)[0].messages[0]["content"] == "Be brief.\n\nIn French."


@pytest.mark.parametrize("kept", [True, False])
def test_the_agents_tools_are_hidden_and_the_clients_are_handed_over(ask, session, kept):
    headers = {"Turnlane-Session": session if kept else ""}
    first = ask(chat("call pay A"), "shop", headers)
    assert (first.content, first.tool_calls) == ("Let me see.\n\nResult: paid A", None)
    messages = chat("call pay A", first.content, "call locate me")
    headers["Idempotency-Key"] = "one-for-the-whole-reply"
    asked = ask(messages, "shop", headers, tools=LOCATE)
    messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "Oslo"}]
    assert [ask(messages, "shop", headers, tools=LOCATE).content for _ in range(2)] == ["Result: Oslo"] * 2


def test_an_approval_is_named_in_the_answer_and_decided_on_its_own_route(shop, client, session):
    asked = client.chat.completions.create(
        model="shop", messages=chat("call refund A"), extra_headers={"Turnlane-Session": session}
    )
    assert (asked.choices[0].finish_reason, asked.usage.total_tokens, shop.tool_runs(session)) == (
        "stop",
        15,
        [],
    )
    decided = ok(shop.http.post(f"/v1/approvals/{asked.approvals[0]['id']}/decision", json={"approve": True}))
    assert shop.wait({"id": decided["decision_turn_id"]})["output_text"] == "Result: refunded A"


def test_abandoned_text_ends_in_an_error_and_asking_again_gives_the_reply(shop, client, session):
    text = f"say Your refund is @1;gate {(gate := unique())}@1;retry 0@1;say No refund@2"
    request = {"model": "scripted", "messages": chat(text), "extra_headers": {"Turnlane-Session": session}}
    with pytest.raises(openai.APIError, match="abandoned"):
        for chunk in client.chat.completions.create(stream=True, **request):
            if chunk.choices[0].delta.content:
                shop.open_gate(gate)
    assert client.chat.completions.create(**request).choices[0].message.content == "No refund"
    assert len(shop.turns(session)) == 1


def test_failures_and_bad_requests_are_errors_that_name_the_cause(ask):
    with pytest.raises(openai.APIError, match="on purpose"):
        ask(chat("raise on purpose"))
    for options, param in (
        ({"n": 2}, "n"),
        ({"model": "nobody"}, "model"),
        ({"headers": {"Turnlane-Session": "{{CHAT_ID}}"}}, "Turnlane-Session"),
        ({"tools": [{"type": "custom"}]}, "tools[0].type"),
    ):
        with pytest.raises(openai.BadRequestError) as raised:
            ask(chat("hello"), **options)
        assert raised.value.param == param
