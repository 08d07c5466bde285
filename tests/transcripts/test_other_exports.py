"""Logs and data sets that are not plain lists of messages, and could pass for them."""

import pytest

from tests.transcripts.files import notes, read, said, workbook
from turnlane.core.errors import InvalidRequest

ONE, TWO = ["user: q1", "assistant: a1"], ["user: q2", "assistant: a2"]


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def log(first, second):
    """Two interleaved conversations, each with the given fields on its messages."""
    rows = [("user", "q1", first), ("user", "q2", second), ("bot", "a1", first), ("bot", "a2", second)]
    return [message(role, text, id=text, **fields) for role, text, fields in rows]


def all_said(data, **options):
    return [said(conversation) for conversation in read(data, **options)]


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ("id,user_id,role,text\n1,a,user,q1\n2,b,user,q2\n3,a,bot,a1\n4,b,bot,a2\n", "user_id"),
        (log({"roomId": 1}, {"roomId": 2}), "roomId"),
        (log({"meta": {"session_id": "a"}}, {"meta": {"session_id": "b"}}), "meta.session_id"),
        (log({"chat": {"id": 1, "kind": "dm"}}, {"chat": {"id": 2, "kind": "dm"}}), "chat.id"),
    ],
)
def test_several_peoples_messages_are_not_joined_unasked(data, field):
    with pytest.raises(InvalidRequest, match=f'differ in "{field}".*--id-field none'):
        read(data)
    assert all_said(data, id_field=field) == [ONE, TWO]
    assert all_said(data, id_field="none") == [[ONE[0], TWO[0], ONE[1], TWO[1]]]


def test_one_customer_and_two_agents_are_one_conversation():
    assert len(read("user_id,role,text\n1,user,a\n8,agent,b\n1,user,c\n9,agent,d\n")) == 1


def test_mongodb_ids_and_times_are_read():
    rows = log({"chatId": {"$oid": "a"}}, {"chatId": {"$oid": "b"}})
    rows = [row | {"createdAt": {"$date": f"2026-01-01T10:0{n}:00Z"}} for n, row in enumerate(rows)]
    assert all_said(rows[::-1]) == [TWO, ONE]


@pytest.mark.parametrize(("name", "cause"), [("1.23457E+15", "rounded"), ("NULL", "is empty")])
def test_an_id_that_was_lost_joins_nothing(name, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(f"chat_id,role,text\n{name},user,a\n7,user,b\n{name},user,c\n")


@pytest.mark.parametrize("texts", ["q2 a2 q1 a1", "a2 q2 a1 q1"])
def test_an_answer_with_its_questions_time_follows_it_in_a_newest_first_file(texts):
    rows = [
        message("user" if text[0] == "q" else "bot", text, time=f"2026-01-01 10:0{text[1]}")
        for text in texts.split()
    ]
    assert all_said(rows) == all_said({"messages": rows}) == [ONE + TWO]


def test_an_order_that_times_cannot_settle_is_noted():
    rows = [message(role, "x", thread_id="t", created_at=1700000000) for role in ("assistant", "user")]
    assert "may be backwards" in notes({"object": "list", "data": rows})


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([{"prompt": "q1", "response": "a1"}, {"prompt": "q2", "response": "a2"}], [ONE, TWO]),
        ({"model": "m", "input": "q1", "output": "a1"}, [ONE]),
        ({"instruction": "Sum", "input": "1 2", "output": 3}, [["user: Sum\n\n1 2", "assistant: 3"]]),
        ({"instruction": "q2", "input": "", "output": "a2", "history": [["q1", "a1"]]}, [ONE + TWO]),
        ({"turns": [{"user": "q1", "bot": "a1"}, {"user": "q2", "bot": None}]}, [ONE + TWO[:1]]),
        ({"messages": [["human", "q1"], ["ai", "a1"]]}, [ONE]),
        (
            {"data": [{"conversation_id": "c", "query": f"q{n}", "answer": f"a{n}"} for n in (1, 2)]},
            [ONE + TWO],
        ),
        ("id,user,message,response\n1,Ann,q1,a1\n2,Bo,q2,a2\n", [ONE, TWO]),
        ("session_id;date;Question;Answer\ns;2026-01-02;q2;a2\ns;2026-01-01;q1;a1\n", [ONE + TWO]),
        (workbook(S=[["Question", "Answer"], ["q1", "a1"]]), [ONE]),
    ],
    ids=range(10),
)
def test_a_question_and_its_answer_are_two_messages(data, expected):
    assert all_said(data) == expected


@pytest.mark.parametrize("data", ["user,text,bot\nAnn,Hi,false\n", [{"prompt": "Hi", "response": True}]])
def test_a_flag_is_no_answer(data):
    with pytest.raises(InvalidRequest, match="--role-field"):
        read(data)


def test_bare_texts_are_not_all_taken_for_the_users():
    data = {"dialog": ["q1", "a1"]}
    with pytest.raises(InvalidRequest, match="--role second=assistant"):
        read(data)
    assert all_said(data, roles={"second": "assistant"}) == [ONE]
    assert all_said(data, roles={"second": "user"}) == [["user: q1", "user: a1"]]


def test_a_batchs_output_is_refused_as_what_it_is():
    reply = {"body": {"choices": [{"message": message("assistant", "a1")}]}}
    with pytest.raises(InvalidRequest, match="Use the batch's input file"):
        read({"custom_id": "r1", "response": reply, "error": None})


@pytest.mark.parametrize(
    "mark", [{"isThought": True}, {"channel": "analysis"}, {"type": "reasoning"}, {"public": "FALSE"}]
)
def test_what_the_user_never_saw_is_no_reply(mark):
    data = [message("user", "q1"), message("assistant", "Hmm", **mark), message("assistant", "a1")]
    assert all_said(data) == [ONE]
    assert "reasoning were left out" in notes(data) or "private notes" in notes(data)


def test_a_private_chat_keeps_its_replies():
    assert all_said("role,text,is_private\nuser,q1,true\nbot,a1,true\n") == [ONE]


@pytest.mark.parametrize("role", ["tool", "human"])
def test_calls_and_results_in_tags_are_paired(role):
    calls = "\n".join(f'<tool_call>\n{{"name": "{name}", "arguments": {{}}}}\n</tool_call>' for name in "fg")
    results = "<tool_response>\n1\n</tool_response>\n<tool_response>\n2\n</tool_response>"
    data = [message("human", "q1"), message("gpt", calls), message(role, results)]
    assert all_said(data) == [["user: q1", "call f {}", "call g {}", "f: 1", "g: 2"]]


def test_a_type_column_marks_the_assistants_calls_and_results():
    data = 'role,type,text\nuser,text,q1\nbot,tool_call,"{""name"": ""f""}"\nbot,tool_result,1\nbot,text,a1\n'
    assert all_said(data) == [["user: q1", "call f {}", "f: 1", "assistant: a1"]]


def test_pairs_that_were_not_joined_are_noted():
    data = "room,question,answer\nr,q1,a1\nr,q2,a2\n"
    assert "--id-field" in notes(data)
    assert all_said(data, id_field="room") == [ONE + TWO]
