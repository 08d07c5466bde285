"""Formats with rules of their own: help desks, data sets, chat services and Parquet."""

import io
import json
import sys
from datetime import datetime

import pyarrow
import pytest
from pyarrow import parquet

from tests.transcripts.files import notes, opened, read, said, zipped
from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.reading import ConversationFile


def by_id(data, **options):
    return {each.id: said(each) for each in read(data, **options)}


def test_a_message_tree_is_followed_along_its_best_replies():
    def node(role, text, *replies, **fields):
        return {"role": role, "text": text, "replies": replies, **fields}

    worse, best = (
        node("assistant", "No.", rank=1),
        node("assistant", "Yes.", node("prompter", "Good."), rank=0),
    )
    tree = {"message_tree_id": "t", "prompt": node("prompter", "Open?", worse, best)}
    for options in ({}, {"messages_field": "prompt.replies"}):
        assert by_id([tree], **options) == {"t": ["user: Open?", "assistant: Yes.", "user: Good."]}
    assert "other branches" in notes(tree)


def test_abcd_is_read_as_written_and_without_its_actions():
    lines = [
        ["agent", "Hello!"],
        ["customer", "Hi"],
        ["action", "Account pulled up."],
        ["agent", "Found it."],
    ]
    record = {"convo_id": 5, "original": lines, "delexed": [{"speaker": "agent", "text": "hello!"}]}
    assert by_id({"train": [record], "test": [record | {"convo_id": 6}]}) == {
        name: ["assistant: Hello!", "user: Hi", "assistant: Found it."] for name in "56"
    }


def intercom(*parts):
    listed = [{"part_type": kind, "author": {"type": who}, "body": body} for kind, who, body in parts]
    first = {"author": {"type": "lead"}, "body": "<p>Is 1 &lt; 2?</p><p>Say.</p>"}
    return {
        "type": "conversation",
        "id": "9",
        "source": first,
        "conversation_parts": {"conversation_parts": listed},
    }


def test_intercoms_first_message_is_kept_and_its_notes_are_not():
    record = intercom(
        ("assignment", "bot", None),
        ("note", "admin", "<p>A difficult one.</p>"),
        ("note_and_reopen", "admin", "<p>Still difficult.</p>"),
        ("close", "admin", '<p>See <a href="https://shop.example/a">this</a></p>'),
    )
    wanted = {"9": ["user: Is 1 < 2?\nSay.", "assistant: See this (https://shop.example/a)"]}
    assert by_id(record) == by_id({"type": "conversation.list", "conversations": [record]}) == wanted
    assert (
        by_id(record, messages_field="conversation_parts.conversation_parts", roles={"admin": "assistant"})
        == wanted
    )


def test_an_intercom_part_of_an_unknown_type_is_no_reply_unasked():
    record = intercom(("conversation_summary", "bot", "The customer is cross."))
    with pytest.raises(InvalidRequest, match="--role conversationsummary=skip"):
        read(record)
    assert len(read(record, roles={"conversationsummary": "skip"})[0].messages) == 1


def post(second, user, text, thread=None, **fields):
    in_thread = {"thread_ts": f"{1700000000 + thread}.000100"} if thread else {}
    return {
        "type": "message",
        "ts": f"{1700000000 + second}.000100",
        "user": user,
        "text": text,
        **in_thread,
        **fields,
    }


MEMBERS = [
    {"id": "U1", "name": "ann", "profile": {}},
    {"id": "U2", "name": "bo", "profile": {"real_name": "Bo Staff"}},
    {"id": "UB", "name": "helper", "is_bot": True, "profile": {}},
]


def workspace(**days):
    files = {f"{name.replace('_', '/2026-01-0')}.json": posts for name, posts in days.items()}
    return zipped(files | {"users.json": MEMBERS, "channels.json": [{"id": "C1", "name": "help"}]})


def test_slacks_threads_are_conversations_across_days_and_channels():
    card = [{"type": "section", "text": {"type": "mrkdwn", "text": "See <https://shop.example|the shop>"}}]
    data = workspace(
        help_1=[
            post(1, "U1", "<@UB> tea &amp; cups?", 1),
            post(2, "U2", "Pans?", 2),
            post(3, "U2", "<@U2> has joined", subtype="channel_join"),
            post(4, "UB", "New message", 2, blocks=card),
        ],
        help_2=[post(90000, "UB", "Both.", 1)],
        D1_1=[post(1, "U1", "", files=[{"name": "a.pdf"}]), post(5, None, "Got it.", bot_id="B1")],
    )
    assert by_id(data) == {
        "D1": ["user: [attachment]", "assistant: Got it."],
        "help/1700000001.000100": ["user: @helper tea & cups?", "assistant: Both."],
        "help/1700000002.000100": ["user: Pans?", "assistant: See the shop (https://shop.example)"],
    }
    assert '"channel_join"' in notes(data)


@pytest.mark.parametrize("thread", [1, None])
def test_a_second_person_is_not_taken_for_the_customer_or_for_staff(thread):
    data = workspace(help_1=[post(1, "U1", "q", thread), post(2, "U2", "a", thread)])
    with pytest.raises(InvalidRequest, match=r'"ann", "bo".*--role others=assistant'):
        read(data)
    for name in ("others", "bostaff", "u2"):
        assert list(by_id(data, roles={name: "assistant"}).values()) == [["user: q", "assistant: a"]]


def test_slacks_api_answer_and_a_lone_day_read_alike():
    posts = [post(1, "U1", "q"), post(2, "U9", "a", bot_id="B1")]
    for data in (posts, {"ok": True, "messages": posts[::-1]}):
        assert list(by_id(data).values()) == [["user: q", "assistant: a"]]


def discord(*messages):
    listed = [
        {
            "id": str(2**40 * number),
            "type": "Default",
            "content": text,
            "author": {"id": who, "name": who, "isBot": "bot" in who},
        }
        | (
            {"reference": {"messageId": str(2**40 * more[0])}}
            if more and isinstance(more[0], int)
            else dict(*more)
        )
        for number, (who, text, *more) in enumerate(messages, 1)
    ]
    return {"guild": {"id": "1"}, "channel": {"id": "7", "name": "help"}, "messages": listed}


def test_a_discord_channel_with_one_person_is_one_conversation():
    embed = {"embeds": [{"title": "Stock", "fields": [{"name": "Cups", "value": "3"}]}]}
    data = discord(
        ("ann", "q"), ("ann", "Pinned a message.", {"type": "ChannelPinnedMessage"}), ("bot", "", embed)
    )
    assert by_id(data) == {"7": ["user: q", "assistant: Stock\nCups\n3"]}


def test_people_in_one_channel_are_told_apart_by_whom_each_reply_answers():
    data = discord(("ann", "q1"), ("bo", "q2"), ("bot", "a2", 2), ("bot", "a1", 1))
    assert by_id(data) == {"7/ann": ["user: q1", "assistant: a1"], "7/bo": ["user: q2", "assistant: a2"]}


def test_people_are_not_merged_unasked_when_replies_name_nobody():
    data = discord(("ann", "q1"), ("bo", "q2"), ("bot", "a"))
    with pytest.raises(InvalidRequest, match="--id-field channel"):
        read(data)
    assert by_id(data, id_field="channel") == {"7": ["user: q1", "user: q2", "assistant: a"]}


def test_a_post_of_an_unknown_type_is_not_dropped_unasked():
    for data in (discord(("ann", "q", {"type": "Voice"})), [post(1, "U1", "q", subtype="voice")]):
        with pytest.raises(InvalidRequest, match="--role voice=user"):
            read(data)
        assert list(by_id(data, roles={"voice": "user"}).values()) == [["user: q"]]


def test_a_second_bot_is_not_taken_for_the_agent():
    data = discord(("ann", "q"), ("levelbot", "Level 2!"), ("bot", "a"))
    with pytest.raises(InvalidRequest, match="several bots"):
        read(data)
    assert by_id(data, roles={"levelbot": "skip"}) == {"7": ["user: q", "assistant: a"]}


def test_discords_api_messages_are_put_in_order():
    rows = [
        {
            "id": str(2**40 * number),
            "channel_id": "7",
            "type": 0,
            "content": text,
            "author": {"id": text, "username": text, "bot": number == 2},
        }
        for number, text in ((2, "a"), (1, "q"))
    ]
    assert by_id(rows) == {"7": ["user: q", "assistant: a"]}


def table(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
MESSAGES = [
    {"role": "user", "content": "é?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "1", "tool_call_id": "c"},
]


@pytest.mark.parametrize(
    "pack", [lambda data: data, lambda data: zipped({"a.parquet": data, "README.md": ""})]
)
def test_parquet_reads_as_the_same_rows_in_json_do(pack):
    assert read(pack(table([{"id": "a", "messages": MESSAGES}]))) == read([{"id": "a", "messages": MESSAGES}])


def test_parquet_may_be_a_log_or_hold_messages_as_json_text():
    log = [
        {"chat_id": 4, "role": role, "text": role, "sent_at": datetime(2026, 1, day), "score": float("nan")}
        for role, day in (("bot", 2), ("user", 1))
    ]
    assert by_id(table(log)) == {"4": ["user: user", "assistant: bot"]}
    assert read(table([{"id": "a", "messages": json.dumps(MESSAGES)}]))[0].messages == MESSAGES


def test_parquet_that_cannot_be_read_says_why(monkeypatch):
    data = table([{"prompt": "x" * 10_000, "response": "y"}] * 1000)
    with pytest.raises(InvalidRequest, match="over the limit"):
        ConversationFile(io.BytesIO(data), max_unpacked=2**20)
    with pytest.raises(InvalidRequest, match="Parquet file that is damaged"):
        opened(data[:-20])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InvalidRequest, match=r"turnlane\[parquet\]"):
        opened(data)
