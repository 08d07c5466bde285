"""The histories that people move from are read with no option."""

import asyncio
import base64
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.transcripts.files import notes, read, said, zipped
from tests.transcripts.histories import ARGS, ASK, FOUND, HISTORIES, LOOK, REPLY, SAID, THOUGHT, text

PNG = b"\x89PNG\xff\xfe\xfd\xfb"
DATA = base64.b64encode(PNG).decode()
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}}


@pytest.mark.parametrize("name", HISTORIES)
def test_a_history_reads_the_same_however_it_was_saved(name):
    record, known_id = HISTORIES[name]
    (found,) = read(record)
    assert (said(found), found.id) == (SAID, known_id or found.id)
    windows = json.dumps(record, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    saved = [windows.encode("utf-8-sig"), windows.encode("utf-16"), gzip.compress(windows.encode())]
    for data in [*saved, zipped({"export/chats.json": windows}), found.to_dict()]:
        assert read(data) == [found]


def test_langchain_messages_are_read_in_each_form_that_it_writes():
    from langchain_core import load, messages

    history = [
        messages.HumanMessage([ASK, {"type": "image", "base64": DATA, "mime_type": "image/png"}], id="1"),
        messages.AIMessage(
            [
                {"type": "reasoning", "reasoning": THOUGHT},
                text(LOOK),
                {"type": "tool_use", "id": "u1", "name": "track", "input": ARGS},
            ],
            tool_calls=[{"id": "u1", "name": "track", "args": ARGS}],
        ),
        messages.ToolMessage(FOUND, tool_call_id="u1"),
        messages.ChatMessage(REPLY, role="assistant"),
    ]
    dicts, dumped = messages.messages_to_dict(history), [message.model_dump() for message in history]
    lines = "\n".join(map(json.dumps, dicts))
    for data in (dicts, lines, load.dumps(history), dumped, {"values": {"messages": dumped}}):
        (found,) = read(data)
        assert (said(found), found.messages[0]["content"][1]) == (SAID, IMAGE)


def test_a_pydantic_ai_run_is_read_with_its_retry_and_its_image():
    from pydantic_ai import Agent, BinaryContent, ModelResponse, TextPart, ThinkingPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    answers = [
        [ThinkingPart(THOUGHT), TextPart(LOOK), ToolCallPart("track", ARGS)],
        [ToolCallPart("track", {"order": "mine"})],
        [TextPart(REPLY)],
    ]

    async def model(history, info):
        return ModelResponse(answers.pop(0))

    agent = Agent(FunctionModel(model), system_prompt="Be brief.")

    @agent.tool_plain
    def track(order: int):
        return FOUND

    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(asyncio.run, agent.run([ASK, BinaryContent(PNG, media_type="image/png")])).result()
    (found,) = read(run.all_messages_json())
    *start, call, retry, reply = said(found)
    assert (start, reply) == (["system: Be brief.", *SAID[:-1]], SAID[-1])
    assert call == "call track {'order': 'mine'}" and retry.startswith("track: ") and "integer" in retry
    assert found.messages[1]["content"][1] == IMAGE


@pytest.mark.parametrize(
    "part",
    [
        IMAGE,
        {"inlineData": {"mimeType": "image/png", "data": DATA}},
        {"image": {"format": "png", "source": {"bytes": DATA}}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        {"type": "input_image", "image_url": IMAGE["image_url"]["url"]},
    ],
)
def test_an_image_stays_between_its_texts(part):
    (found,) = read([{"role": "user", "content": [{"text": "This"}, part, {"text": "one"}]}])
    assert found.messages[0]["content"] == [text("This"), IMAGE, text("one")]


def test_an_attachments_text_is_kept_and_a_pointer_is_counted():
    with_text = {"attachments": [{"file_name": "a.txt", "extracted_content": "41"}]}
    data = [
        {"sender": "human", "text": "Read", **with_text},
        {"sender": "human", "text": "", "files": [{"id": 1}]},
    ]
    assert said(read(data)[0]) == ["user: Read\n\na.txt:\n41", "user: [attachment]"]
    assert "only points to" in notes(data)


@pytest.mark.parametrize(
    "fields",
    [
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "tools": [
                {"functionDeclarations": [{"name": "f", "parameters": {"a": 1}}]},
                {"googleSearch": {}},
            ],
        },
        {
            "system": [{"text": "Be brief."}],
            "toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {"a": 1}}}}]},
        },
    ],
)
def test_instructions_and_tools_beside_the_messages_are_read(fields):
    (found,) = read({"messages": [{"role": "user", "content": "Hi"}], **fields})
    assert said(found) == ["system: Be brief.", "user: Hi"]
    assert found.tools == [{"type": "function", "function": {"name": "f", "parameters": {"a": 1}}}]


def test_results_with_no_id_answer_the_call_of_their_name():
    calls = [{"functionCall": {"name": name}} for name in "fg"]
    results = [{"functionResponse": {"name": name, "response": {"from": name}}} for name in "gf"]
    (found,) = read([{"role": "model", "parts": calls}, {"role": "user", "parts": results}])
    assert said(found)[2:] == ['g: {"from":"g"}', 'f: {"from":"f"}']


def test_a_gemini_request_with_no_role_is_the_users():
    assert said(read({"request": {"contents": [{"parts": [{"text": "Hi"}]}]}})[0]) == ["user: Hi"]


def test_a_refusal_is_the_reply_only_where_there_is_no_other():
    assert said(read([{"role": "assistant", "content": None, "refusal": "No."}])[0]) == ["assistant: No."]
    assert said(read("role,text,refusal\nbot,Yes,FALSE\n")[0]) == ["assistant: Yes"]


def test_a_message_with_no_text_is_noted():
    assert "--content-field" in notes("role,text,said\nuser,,Hi\n")


def test_styled_spans_are_one_text():
    spans = ["Is ", {"type": "italic", "text": "that"}, " it?"]
    assert said(read([{"from": "user", "text": spans}])[0]) == ["user: Is that it?"]


def test_unknown_fields_and_parts_are_counted_unless_turnlane_wrote_them():
    messages = [{"role": "user", "content": [text("Hi"), {"type": "sticker", "name": "cat"}], "mood": "glad"}]
    assert read(messages)[0].messages == [{"role": "user", "content": "Hi"}]
    assert '"sticker"' in notes(messages) and '"mood"' in notes(messages)
    assert read({"id": "a", "messages": messages, "format": "turnlane/1"})[0].messages == messages


def test_a_request_keeps_its_chat_messages_as_they_were_sent():
    messages = [{"role": "assistant", "content": "<think>a</think>b", "time": 1780000000 - n} for n in (0, 1)]
    assert read({"messages": messages}, keeps_chat_messages=True)[0].messages == messages
