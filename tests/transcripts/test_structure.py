"""Order, branches and ids."""

import json

import pytest

from tests.transcripts.files import notes, opened, read, said
from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.formats import json_records


def texts(data, **options):
    return ["".join(m["content"] for m in found.messages) for found in read(data, **options)]


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("2026-05-04 09:15:00 UTC", "2026-05-04 10:02:00 UTC"),
        ("April 30, 2026 at 11:59 PM", "May 1, 2026 at 12:01 AM"),
        ("30-Apr-26 23:59", "01-May-26 00:01"),
        ("Thu, 30 Apr 2026 12:00:00 +0200", "Thu, 30 Apr 2026 11:00:00 GMT"),
        ("Thu Apr 30 2026 12:00:00 GMT+0200", "Thu Apr 30 2026 11:00:00 GMT+0000"),
        ("2026-11-01 01:50 EDT", "2026-11-01 01:10 EST"),
        ("2026/02/12 10:00", "2026/03/01 10:00"),
        ("12/01/2026 23:59", "13/01/2026 00:01"),
    ],
)
def test_written_times_turn_a_newest_first_conversation_around(early, late):
    assert texts(f'chat_id,Date,role,text\na,"{late}",bot,2\na,"{early}",user,1\n') == ["12"]
    messages = [
        {"role": "bot", "text": "2", "sent_at": late},
        {"role": "user", "text": "1", "sent_at": early},
    ]
    assert texts({"messages": messages}) == ["12"]
    assert texts({"messages": messages}, order_field="none") == ["21"]


def test_a_time_of_day_orders_only_with_its_date():
    assert texts("time,role,text\n23:59,user,1\n00:01,bot,2\n") == ["12"]
    assert texts("date,time,role,text\n2026-05-02,00:01,bot,2\n2026-05-01,23:59,user,1\n") == ["12"]


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: [m], lambda m: {"messages": m}])
def test_the_order_field_sorts_any_list_or_says_why_not(wrap):
    messages = [{"role": "user", "text": str(n), "meta": {"n": n}} for n in (2, 3, 1)]
    assert texts(wrap(messages), order_field="meta.n") == ["123"]
    with pytest.raises(InvalidRequest, match=r'no "n" for --order-field.*"meta.n"'):
        read(wrap(messages), order_field="n")


def test_a_small_number_called_time_does_not_turn_a_record_around():
    assert texts([[{"role": "user", "text": "1", "time": 9}, {"role": "bot", "text": "2", "time": 2}]]) == [
        "12"
    ]


def tree(*nodes):
    return [{"id": own, "parent_id": parent, "role": role, "text": own} for own, parent, role in nodes]


EDITED = tree(("a", None, "user"), ("b", "a", "bot"), ("c", "a", "bot"), ("d", "c", "user"))


def test_the_last_branch_is_followed_unless_the_record_names_another():
    rows = "".join(f"{m['id']},{m['parent_id'] or ''},{m['role']},{m['text']}\n" for m in EDITED)
    for data in (EDITED, {"messages": EDITED}, f"id,parent_id,role,text\n{rows}"):
        assert texts(data) == ["acd"]
        assert "abandoned" in notes(data)
    assert texts({"messages": EDITED, "currentId": "b"}) == ["ab"]
    assert texts({"messages": EDITED}, order_field="none") == ["abcd"]
    assert texts({"messages": tree(("b", "a", "bot"), ("a", None, "user"))}) == ["ab"]
    with pytest.raises(InvalidRequest, match="does not have"):
        read({"messages": EDITED, "currentId": "z"})


@pytest.mark.parametrize(
    "replies",
    [
        tree(("a", None, "user"), ("b", "a", "bot"), ("c", "a", "user"), ("d", "a", "bot")),
        tree(("a", None, "user"), ("b", "a", "bot"), ("c", None, "user"), ("d", "c", "bot")),
    ],
)
def test_replies_in_a_thread_are_not_taken_for_edits(replies):
    assert texts({"messages": replies}) == ["abcd"]
    assert "kept every message" in notes({"messages": replies})


def test_a_long_nested_conversation_is_not_too_deep():
    children = []
    for number in reversed(range(150)):
        children = [{"isCreatedByUser": number % 2 == 0, "text": f"{number} ", "children": children}]
    assert texts({"messagesTree": children})[0].split() == [str(number) for number in range(150)]


def test_an_id_that_never_repeats_is_the_messages_own():
    log = "id,role,text\n1,user,a\n2,bot,b\n"
    assert texts(log) == ["ab"] and "--id-field" in notes(log)
    assert texts(log, id_field="id") == texts(log.replace("id", "chat_id")) == ["a", "b"]
    assert texts([{"id": n // 2, "role": "user", "text": str(n)} for n in range(4)]) == ["01", "23"]


def test_a_log_inside_an_object_is_still_split_by_conversation():
    messages = [{"thread_id": n % 2, "role": "user", "text": str(n)} for n in range(4)]
    assert texts({"messages": messages}) == ["02", "13"]


def test_conversations_keyed_by_id_are_streamed_and_a_bad_one_has_its_line(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD", 2000)
    records = {f"k{n}": {"messages": [{"role": "user", "content": "x" * 50}]} for n in range(99)} | {"bad": 7}
    with opened("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in records.items()) + "}") as file:
        assert [found.id for found in file] == list(records)[:-1]
        assert [problem.place for problem in file.problems] == ["line 101"]


def test_sys_is_the_assistant_only_beside_usr():
    assert said(read("role,text\nsys,Hi\nusr,Yo\n")[0]) == ["assistant: Hi", "user: Yo"]
    with pytest.raises(InvalidRequest, match='unknown role "sys"'):
        read("role,text\nsys,Be brief\nuser,Yo\n")
