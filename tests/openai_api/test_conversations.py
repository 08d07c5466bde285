import asyncio

import openai
import pytest

from tests.support.model_server import hang

ITEMS = [
    {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]},
    {
        "type": "message",
        "role": "user",
        "content": [
            {"type": "input_text", "text": "天气?"},
            {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"},
            {"type": "input_file", "file_data": "data:application/pdf;base64,AAAA", "filename": "a.pdf"},
        ],
    },
    {
        "type": "message",
        "role": "assistant",
        "phase": "commentary",
        "content": [{"type": "output_text", "text": "Looking.", "annotations": [], "logprobs": []}],
    },
    {"type": "function_call", "call_id": "a", "name": "weather", "arguments": "{}"},
    {"type": "function_call", "call_id": "b", "name": "weather", "arguments": '{"day": 2}'},
    {"type": "function_call_output", "call_id": "a", "output": "sun"},
    {"type": "function_call_output", "call_id": "b", "output": "rain"},
    {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
]


def as_sent(items):
    return [{k: v for k, v in item.to_dict().items() if k not in ("id", "status")} for item in items]


def test_a_conversation_is_the_session_with_the_same_id(service, client):
    http = service.stack.http
    created = client.conversations.create(
        items=[{"role": "user", "content": "我叫李明"}], metadata={"a": "1"}
    )
    assert client.conversations.retrieve(created.id) == created
    assert client.conversations.update(created.id, metadata={"b": "2"}).metadata == {"b": "2"}
    assert http.get(f"/v1/sessions/{created.id}").json()["metadata"] == {"b": "2"}
    turn = http.post(f"/v1/sessions/{created.id}/turns?wait=60", json={"input": "你好"}).json()
    assert turn["output_text"] == "李明，我在听，请继续说。"
    client.responses.create(model="chat", input="and now?", conversation={"id": created.id})
    assert service.seen("and now?") == ["我叫李明\n\n你好", turn["output_text"], "and now?"]


def test_a_session_with_any_id_is_a_conversation(service, client):
    part = {"type": "input_audio", "input_audio": {}}
    body = {"messages": [{"role": "user", "content": [part]}]}
    service.stack.http.post("/v1/sessions/spaces%2F李明/messages?wait=60", json=body).raise_for_status()
    assert [item.content[0].text for item in client.conversations.items.list("spaces/李明")] == [
        "[input_audio]"
    ]


def test_items_survive_the_trip_and_page_in_both_orders(client, conversation):
    created = client.conversations.items.create(conversation, items=ITEMS).data
    assert as_sent(created) == ITEMS
    for limit in (1, 3, 100):
        assert list(client.conversations.items.list(conversation, order="asc", limit=limit)) == created
        assert list(client.conversations.items.list(conversation, limit=limit)) == created[::-1]
    for item in created:
        assert client.conversations.items.retrieve(item.id, conversation_id=conversation) == item
    with pytest.raises(openai.BadRequestError, match="after"):
        client.conversations.items.list(conversation, after="msg_unknown")


@pytest.mark.parametrize("order", [[3, 2, 4, 0, 7, 1, 5, 6], [4, 3, 2, 7, 6, 5, 1, 0]])
def test_deleting_an_item_leaves_the_others_as_they_were(service, client, conversation, order):
    created = client.conversations.items.create(conversation, items=ITEMS).data
    left = list(created)
    for index in order:
        assert (
            client.conversations.items.delete(created[index].id, conversation_id=conversation).id
            == conversation
        )
        left.remove(created[index])
        assert list(client.conversations.items.list(conversation, order="asc")) == left
        with pytest.raises(openai.NotFoundError):
            client.conversations.items.delete(created[index].id, conversation_id=conversation)
    client.responses.create(model="chat", input=conversation, conversation=conversation)
    assert service.seen(conversation) == [conversation]


def test_deleted_items_leave_their_response_and_its_branches(service, client, conversation, text):
    response = client.responses.create(model="chat", input=text, conversation=conversation)
    client.responses.create(model="chat", input="aside", previous_response_id=response.id)
    assert service.seen("aside") == [text, f"echo: {text}", "aside"]
    reply, question = client.conversations.items.list(conversation)
    assert reply.id == response.output[0].id
    client.conversations.items.delete(question.id, conversation_id=conversation)
    assert list(client.responses.input_items.list(response.id)) == []
    assert client.responses.retrieve(response.id).output == response.output
    client.conversations.items.delete(reply.id, conversation_id=conversation)
    assert client.responses.retrieve(response.id).output == []
    assert service.tables_with(text) == set()


def test_an_item_cannot_be_deleted_under_a_running_response(client, model, conversation, text):
    (item,) = client.conversations.items.create(conversation, items=ITEMS[:1]).data
    model.on(text, hang())
    response = client.responses.create(model="chat", input=text, conversation=conversation, background=True)
    model.wait_for_requests(text=text)
    with pytest.raises(openai.ConflictError):
        client.with_options(max_retries=0).conversations.items.delete(item.id, conversation_id=conversation)
    client.responses.cancel(response.id)


def test_deleting_a_conversation_erases_the_branches_of_its_responses(service, client, conversation, text):
    response = client.responses.create(model="chat", input=text, conversation=conversation)
    branch = client.responses.create(model="chat", input="one", previous_response_id=response.id)
    for _ in range(2):
        client.responses.create(model="chat", input="two", previous_response_id=branch.id)
    assert client.conversations.delete(conversation).deleted
    assert service.tables_with(text) == set()
    with pytest.raises(openai.NotFoundError):
        client.responses.create(model="chat", input="hi", conversation=conversation)


def test_erasing_a_scope_erases_its_chains(service, client, text):
    scope = {"Turnlane-Scope": service.unique()}
    first = client.responses.create(model="chat", input=text, extra_headers=scope | {"Idempotency-Key": "1"})
    for _ in range(2):
        client.responses.create(model="chat", input="on", previous_response_id=first.id, extra_headers=scope)
    service.stack.http.delete("/v1/scope", headers=scope).raise_for_status()
    assert service.tables_with(text) == service.tables_with(first.id.removeprefix("resp_")) == set()


def test_an_idempotency_key_gives_one_conversation_and_one_append(client, text):
    again = {"items": ITEMS[:1], "extra_headers": {"Idempotency-Key": text}}
    created = client.conversations.create(**again)
    assert client.conversations.create(**again) == created
    assert client.conversations.items.create(created.id, **again) == client.conversations.items.create(
        created.id, **again
    )
    assert len(list(client.conversations.items.list(created.id))) == 2


def test_fifty_overlapping_requests_each_see_all_before_them(service, client, conversation, text):
    inputs = [f"{text} {number}" for number in range(50)]

    async def send_all():
        async with service.connect(openai.AsyncOpenAI) as sdk:
            # This agent's own on_busy is "reject".
            sends = (sdk.responses.create(model="hasty", input=i, conversation=conversation) for i in inputs)
            return await asyncio.gather(*sends)

    assert [response.output_text for response in asyncio.run(send_all())] == [f"echo: {i}" for i in inputs]
    history = [item.content[0].text for item in client.conversations.items.list(conversation, order="asc")]
    assert sorted(history[::2]) == sorted(inputs)
    for sent in inputs:
        assert service.seen(sent) == history[: history.index(sent) + 1]


def test_the_async_client_drives_every_route(service, text):
    async def drive():
        async with service.connect(openai.AsyncOpenAI) as sdk:
            assert "chat" in [model.id async for model in sdk.models.list()]
            id_ = (await sdk.conversations.create()).id
            await sdk.conversations.update(id_, metadata={"a": "1"})
            assert (await sdk.conversations.retrieve(id_)).metadata == {"a": "1"}
            (item,) = (await sdk.conversations.items.create(id_, items=ITEMS[:1])).data
            assert await sdk.conversations.items.retrieve(item.id, conversation_id=id_) == item
            await sdk.conversations.items.delete(item.id, conversation_id=id_)
            async with sdk.responses.stream(model="chat", input=text, conversation=id_) as stream:
                response = await stream.get_final_response()
            assert (await sdk.responses.retrieve(response.id)).output_text == f"echo: {text}"
            assert len([item async for item in sdk.responses.input_items.list(response.id)]) == 1
            assert (await sdk.responses.cancel(response.id)).status == "completed"
            await sdk.responses.delete(response.id)
            assert [item async for item in sdk.conversations.items.list(id_)] == []
            assert (await sdk.conversations.delete(id_)).deleted

    asyncio.run(drive())
