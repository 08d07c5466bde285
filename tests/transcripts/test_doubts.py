"""A file that could be read only by guessing is refused, and the flag that the refusal names gets it read right."""

import pytest

from tests.transcripts.files import notes, read, said
from turnlane.core.errors import InvalidRequest

Q, A = {"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}
PAIR = ["user: q", "assistant: a"]
ASIDE = {"role": "agent", "content": "She owes us money."}


def ignoring(name):
    return f'--ignore-field "{name}"', {"ignore_field": name}


DROPPED = {
    "replies within a message": (
        {"messages": [Q, A | {"replies": [{"author": "Bo", "text": "b"}]}]},
        *ignoring("replies"),
    ),
    "a second list": ({"messages": [Q, A], "follow_up": [Q | {"content": "b"}]}, *ignoring("follow_up")),
    "an opening message": ({"opening": Q | {"content": "b"}, "messages": [Q, A]}, *ignoring("opening")),
    "a second text": ({"messages": [Q, A | {"body": "b"}]}, *ignoring("body")),
    "a second column of text": ("role,text,body\nuser,q,\nbot,a,b\n", *ignoring("body")),
    "a part of an unknown type": (
        {"messages": [Q, A | {"content": [{"type": "text", "text": "a"}, {"type": "banner", "text": "b"}]}]},
        *ignoring("banner"),
    ),
}
MERGED = {
    "threads in one record": (
        {"id": "x", "messages": [Q | {"thread_id": 1}, A | {"thread_id": 2}]},
        *ignoring("thread_id"),
    ),
}
DOUBTFUL = {
    "an unknown kind of message": (
        {"messages": [Q, ASIDE | {"message_type": "activity"}, A]},
        "--role activity=skip",
        {"roles": {"activity": "skip"}},
    ),
    "an unknown kind of reply": (
        [Q, A | {"kind": "card"}],
        "--role card=assistant",
        {"roles": {"card": "assistant"}},
    ),
    "two roles": (
        "sender,direction,text\ncustomer,inbound,q\ncustomer,outbound,a\n",
        "--role-field",
        {"role_field": "direction"},
    ),
    "a system that answers": (
        {"turns": [Q, A | {"role": "SYSTEM"}]},
        "--role system=assistant",
        {"roles": {"system": "assistant"}},
    ),
    "named speakers in pairs": (
        {"dialogue": [["Ann", "q"], ["Bo", "a"]]},
        "--role NAME=user",
        {"roles": {"ann": "user", "bo": "assistant"}},
    ),
    "exchanges in pairs": (
        {"chat": [["q", "a"]]},
        "--role second=assistant",
        {"roles": {"second": "assistant"}},
    ),
}
CASES = DROPPED | MERGED | DOUBTFUL


@pytest.mark.parametrize("name", CASES)
def test_a_guess_is_refused_and_its_flag_settles_it(name):
    data, advice, options = CASES[name]
    with pytest.raises(InvalidRequest) as refused:
        read(data)
    assert advice in refused.value.message
    assert [said(each) for each in read(data, **options)] == [PAIR]


def test_a_path_into_a_tree_does_not_drop_the_rest_of_it():
    data = {"root": Q | {"answers": [A | {"answers": [Q | {"content": "more"}]}]}}
    with pytest.raises(InvalidRequest, match="would be left out"):
        read(data, messages_field="root.answers")


def test_text_in_another_field_does_not_leave_an_empty_message():
    data = [{"role": "user", "text": "", "transcript": "Any red kettles?"}]
    with pytest.raises(InvalidRequest, match="--content-field"):
        read(data)
    assert said(read(data, content_field="transcript")[0]) == ["user: Any red kettles?"]


@pytest.mark.parametrize(
    ("data", "sign"),
    [
        ("Vorgang,role,text\n7,user,q\n7,bot,a\n8,user,q\n8,bot,a\n", 'differ in "Vorgang"'),
        ("turn,role,text\n1,user,q\n2,bot,a\n1,user,q\n2,bot,a\n", "numbers start again"),
    ],
)
def test_a_log_that_looks_like_several_conversations_is_not_joined(data, sign):
    with pytest.raises(InvalidRequest, match=f"{sign}.*--id-field none"):
        read(data)
    assert [said(each) for each in read(data, id_field="none")] == [PAIR * 2]


@pytest.mark.parametrize(
    "mark",
    [{"type": "note"}, {"part_type": "note"}, {"visibility": "internal"}, {"messageType": "Private Note"}],
)
def test_a_note_is_never_a_reply(mark):
    assert said(read(data := [Q, ASIDE | mark, A])[0]) == PAIR
    assert "private notes" in notes(data)


@pytest.mark.parametrize(
    "data",
    [
        {"messages": [Q | {"type": "utterance"}, A | {"type": "utterance"}]},
        {"messages": [Q, A | {"text": "a", "citations": [{"type": "page", "text": "b"}]}], "last": A},
        {"messages": [Q | {"is_bot": False}, A | {"is_bot": False}]},
        {"dialogue": [["customer", "q"], ["agent", "a"]]},
        "mood,role,text\ncalm,user,q\nkind,bot,a\n",
    ],
    ids=range(5),
)
def test_what_is_not_in_doubt_is_read(data):
    assert [said(each) for each in read(data)] == [PAIR]


def test_a_question_that_is_also_a_roles_name_stays_a_question():
    history = [["support", "How can I help?"], ["q", "a"]]
    assert said(read({"history": history})[0]) == ["user: support", "assistant: How can I help?", *PAIR]
