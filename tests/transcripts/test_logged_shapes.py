"""Replies beside their requests, cells that hold more than text, tables, and frameworks' own parts."""

import csv
import io
import json

import pytest

from tests.transcripts.files import notes, read, said, workbook
from turnlane.core.errors import InvalidRequest

Q, A = {"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}
PAIR = ["user: q", "assistant: a"]
WITH_TOOL = ["user: q", "call f {'n': 1}", "f: ok", "assistant: a"]
CHOICES = {"id": "r", "choices": [{"index": 0, "message": A}]}
TEXT = {"type": "text", "text": "a"}
N = {"n": 1}


def all_said(data, **options):
    return [said(conversation) for conversation in read(data, **options)]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(*rows):
    csv.writer(buffer := io.StringIO()).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        {"messages": [Q], "response": "a"},
        {"messages": [Q, A], "response": "a"},
        {"messages": [Q], **CHOICES},
        {"request": {"messages": [Q]}, "response": CHOICES},
        {"body": {"messages": [Q]}, "response": {"status_code": 200, "body": CHOICES}},
        {"messages": [Q], "response": {"type": "message", "role": "assistant", "content": [TEXT]}},
        {"contents": [Q], "response": {"candidates": [{"content": {"role": "model", "parts": [TEXT]}}]}},
        {"model": "m", "input": "q", "response": {"output": [A]}},
        [Q | {"response": CHOICES}],
        {"prompt": "q", "response": CHOICES},
        table(["role", "text", "response"], ["user", "q", json.dumps(CHOICES)]),
        [Q | {"response": "a"}, A | {"thought": True}, A],
        "role,text,response\nuser,q,a\n",
        "role,text,response\nuser,q,a\nbot,a,\n",
        "role,text,response\nuser,q,NULL\nbot,,a\n",
    ],
)
def test_a_reply_beside_its_request_is_read_once(data):
    assert all_said(data) == [PAIR]


@pytest.mark.parametrize("response", [{"message": "Busy"}, {"type": "error", "message": "Busy"}, [Q]])
def test_an_error_or_a_copy_of_the_request_is_no_reply(response):
    assert all_said(data := {"messages": [Q], "response": response}) == [["user: q"]]
    assert '"response" were left out' in notes(data)


def test_each_row_keeps_its_reply_whatever_its_columns_are_called():
    data = "who,said,response\nuser,q,a\nuser,q,\nuser,q,a\n"
    assert all_said(data, role_field="who", content_field="said") == [[*PAIR, "user: q", *PAIR]]


def test_an_answer_that_may_be_a_label_is_noted():
    assert all_said(data := {"messages": [Q], "answer": "42"}) == [["user: q"]]
    assert '"answer" became metadata' in notes(data)


@pytest.mark.parametrize(
    ("text", "note"),
    [("NULL", "read NULL"), (json.dumps([TEXT]), "JSON parts"), (json.dumps(CHOICES), "JSON parts")],
)
def test_a_text_cell_stays_text_and_is_noted(text, note):
    for data in (table(["role", "text"], ["user", text]), table(["question", "answer"], [text, ""])):
        assert all_said(data) == [[f"user: {text}"]]
        assert note in notes(data)


def test_null_beside_a_call_is_no_text():
    call = json.dumps([{"name": "f", "arguments": N}])
    rows = [["user", "q", "NULL"], ["bot", "NULL", call], ["tool", "ok", "NULL"], ["bot", "a", "NULL"]]
    assert all_said(table(["role", "text", "tool_calls"], *rows)) == [WITH_TOOL]


@pytest.mark.parametrize("save", [table, lambda *rows: workbook(S=rows)])
def test_a_cell_may_hold_a_message_or_a_conversation(save):
    human, ai = {"type": "human", "content": "q"}, {"type": "ai", "data": {"content": "a"}}
    rows = [[1, "s", json.dumps(human)], [2, "t", json.dumps(Q)], [3, "s", json.dumps(ai, indent=1)]]
    assert all_said(save(["id", "session_id", "message"], *rows)) == [PAIR, PAIR[:1]]
    assert all_said(save(["id", "payload"], ["s", json.dumps(Q)], ["s", json.dumps(A)])) == [PAIR]
    assert all_said(save(["id", "messages"], ["s", json.dumps([Q, A])])) == [PAIR]
    with pytest.raises(InvalidRequest, match=r'line 3.*: its "message" is not valid JSON'):
        read(save(["session_id", "message"], ["s", json.dumps(Q)], ["s", '{"cut']))


def test_numbered_messages_are_sorted():
    for data in ({"messages": {"10": A, "2": Q}}, {"1": A, "0": Q}):
        assert all_said(data) == [PAIR]
        assert all_said(data, order_field="none") == [PAIR[::-1]]


@pytest.mark.parametrize(
    "data",
    [
        {"role": {"0": "user", "1": "bot"}, "text": {"0": "q", "1": "a"}, "chat_id": {"0": 7, "1": 7}},
        {"role": {"x": "user", "y": "bot"}, "text": {"x": "q", "y": "a"}},
        {"role": ["user", "bot"], "text": ["q", "a"]},
        {"columns": ["role", "text"], "index": [0, 1], "data": [["user", "q"], ["bot", "a"]]},
        {"id": {"0": "c"}, "messages": {"0": [Q, A]}},
        {"prompt": {"0": "q"}, "response": {"0": "a"}},
    ],
)
def test_a_table_is_read_by_row(data):
    assert all_said(data) == [PAIR]


@pytest.mark.parametrize("key", ["data", "conversations", "results", None])
def test_a_line_may_list_several_conversations(key):
    page = [{"messages": [Q, A]}, {"messages": [Q]}]
    line = {key: page, "has_more": True} if key else page
    assert all_said(jsonl(line, line)) == [PAIR, PAIR[:1]] * 2


def test_a_line_may_file_several_conversations_by_id():
    lines = [{"chats": {name: {"messages": [Q]} for name in names}} for names in ("ab", "c")]
    assert [conversation.id for conversation in read(jsonl(*lines))] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "line",
    [
        {"a": {"messages": [Q]}, "b": {"messages": [Q]}},
        {"id": "c", "turns": [{"messages": [Q]}, {"messages": [A]}]},
        {"scores": [1, 2], "n": 2},
    ],
)
def test_no_flag_is_advised_where_none_can_work(line):
    with pytest.raises(InvalidRequest) as caught:
        read(jsonl(line, line))
    assert "--" not in caught.value.message


def sdk(*parts, **fields):
    return [Q, {"role": "assistant", "parts": [{"type": "step-start"}, *parts, TEXT], **fields}]


def turn(parts, key):
    roles = ("user", "assistant", "tool", "assistant")
    return [{"role": name, key: [part]} for name, part in zip(roles, parts, strict=True)]


USED = {"toolCallId": "c", "state": "output-available", "input": N}
INVOKED = {"toolCallId": "c", "toolName": "f", "state": "result", "args": N, "result": "ok"}
MODEL = [
    {"type": "text", "text": "q"},
    {"type": "tool-call", "toolCallId": "c", "toolName": "f", "input": N},
    {"type": "tool-result", "toolCallId": "c", "toolName": "f", "output": {"type": "text", "value": "ok"}},
    TEXT,
]
KERNEL = [
    {"content_type": "text", "text": "q"},
    {"content_type": "function_call", "id": "c", "name": "f", "arguments": '{"n": 1}'},
    {"content_type": "function_result", "id": "c", "name": "f", "result": "ok"},
    {"content_type": "text", "text": "a"},
]
DOTNET = [
    {"$type": "TextContent", "Text": "q"},
    {"$type": "FunctionCallContent", "Id": "c", "FunctionName": "f", "Arguments": N},
    {"$type": "FunctionResultContent", "CallId": "c", "FunctionName": "f", "Result": "ok"},
    {"$type": "TextContent", "Text": "a"},
]
LLAMA = [
    {"block_type": "text", "text": "q"},
    {"block_type": "tool_call", "tool_call_id": "c", "tool_name": "f", "tool_kwargs": N},
    {"block_type": "text", "text": "ok"},
    {"block_type": "text", "text": "a"},
]
STORE = {"store": {"ann": turn(LLAMA, "blocks")}, "class_name": "SimpleChatStore"}


@pytest.mark.parametrize(
    "data",
    [
        sdk({"type": "tool-f", **USED, "output": "ok"}),
        sdk({"type": "dynamic-tool", "toolName": "f", **USED, "state": "output-error", "errorText": "ok"}),
        sdk({"type": "tool-invocation", "toolInvocation": INVOKED}, content="a", toolInvocations=[INVOKED]),
        turn(MODEL, "content"),
        {"messages": turn(KERNEL, "items")},
        [{"Role": {"Label": each["role"]}, "Items": each["Items"]} for each in turn(DOTNET, "Items")],
        STORE,
        json.dumps(json.dumps(STORE)),
        {"chat_store": STORE, "token_limit": 3000},
    ],
)
def test_a_frameworks_parts_become_calls_and_results(data):
    assert all_said(data) == [WITH_TOOL]


def test_sillytavern_is_read_without_its_heading_and_notices():
    data = jsonl(
        {"user_name": "You", "character_name": "Sam", "create_date": "2026-1-2 @10h", "chat_metadata": {}},
        {"name": "You", "is_user": True, "is_system": False, "mes": "q"},
        {"name": "System", "is_user": False, "is_system": True, "mes": "Help"},
        {"name": "Sam", "is_user": False, "mes": "a", "swipes": ["b", "a"], "swipe_id": 1},
    )
    assert all_said(data) == [PAIR]
