import json

import pytest

from tests.transcripts.files import opened, read
from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.formats import json_records
from turnlane.transcripts.names import parse_roles

CHAT = [{"role": "user", "content": "你好, there"}, {"role": "assistant", "content": "Hello\nagain"}]
LOG = 'conversation_id,role,content\na,user,"你好, there"\na,assistant,"Hello\nagain"\n'
LINE = json.dumps({"id": "a", "messages": CHAT})


def roles(conversation):
    return " ".join(message["role"] for message in conversation.messages)


@pytest.mark.parametrize(
    "data",
    [
        LINE,
        f"\ufeff\r\n{LINE}\r\n\r\n",
        json.dumps({"messages": CHAT}, indent=2),
        f"[\n{LINE}\n]",
        f"```json\n[\n{LINE}\n]\n```\n",
        f"// Exported in May\n{LINE},\n",
        f'{{"data": [\n{LINE}\n], "has_more": false}}',
        {"conversations": [{"messages": CHAT}]},
        CHAT,
        [CHAT],
        "\n".join(json.dumps({"session_id": 7, **message}) for message in CHAT),
        [
            {
                "conversations": [
                    {"from": "human", "value": "你好, there"},
                    {"from": "gpt", "value": "Hello\nagain"},
                ]
            }
        ],
        {"Messages": [{"Role": m["role"].title(), "Content": m["content"]} for m in CHAT]},
        LOG,
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        "[Support] export, May\n,,\n\n" + LOG + ",,\n\n",
        'sep=;\nChat ID;Sender;Text;\na;Customer;你好, there;\n;;\na;AGENT;"Hello\nagain";\n',
        'Message\tSpeaker\tticket_id\n你好, there\tvisitor\ta\n"Hello\nagain"\tbot\ta\n',
        'id, role, text\na, user, "你好, there"\na, assistant, "Hello\nagain"\n',
        'id,sender,type,text\na,u-17,inbound,"你好, there"\na,desk-2,outbound,"Hello\nagain"\n',
        'id,role,text,time\na,bot,"Hello\nagain",2025-01-01 10:01\na,user,"你好, there",2025-01-01 10:00\n',
    ],
)
def test_every_way_of_saving_a_conversation_reads_the_same(data):
    assert [conversation.messages for conversation in read(data)] == [CHAT]


def test_interleaved_rows_are_gathered_in_order_of_first_appearance():
    first, second = read("id,role,text\nz,user,1\na,user,2\nid,role,text\nz,bot,3\na,bot,4\n")
    assert (first.id, [m["content"] for m in first.messages]) == ("z", ["1", "3"])
    assert (second.id, [m["content"] for m in second.messages]) == ("a", ["2", "4"])


def test_rows_whose_times_jump_about_are_sorted_only_when_asked():
    log = "id,role,text,seq\na,user,x,2\na,user,y,10\na,user,z,1\n"
    with opened(log) as file:
        assert [m["content"] for m in next(iter(file)).messages] == ["x", "y", "z"]
        assert any("--order-field" in note for note in file.notes)
    assert [m["content"] for m in read(log, order_field="seq")[0].messages] == ["z", "x", "y"]


def test_flags_name_unusual_columns_roles_and_encodings():
    log = "case,who,said\n1,shopper,café\n1,clerk,oui\n".encode("cp1252")
    names = {"id_field": "case", "role_field": "who", "content_field": "said"}
    with pytest.raises(InvalidRequest, match="--encoding"):
        read(log, **names)
    with pytest.raises(InvalidRequest, match=r'"case", "who", "said".*--role-field'):
        read(log, encoding="cp1252")
    with pytest.raises(InvalidRequest, match=r'line 2: .*"shopper".*--role'):
        read(log, encoding="cp1252", **names)
    (found,) = read(log, encoding="cp1252", roles=parse_roles(["Shopper=user", "clerk=assistant"]), **names)
    assert found.messages == [{"role": "user", "content": "café"}, {"role": "assistant", "content": "oui"}]


def test_mt_bench_questions_are_user_turns():
    (found,) = read({"question_id": 81, "category": "writing", "turns": ["One", "Two"]})
    assert (found.id, roles(found), found.metadata) == ("81", "user user", {"category": "writing"})


def test_sharegpt_calls_are_paired_with_their_observations():
    steps = [("human", "?"), ("function_call", '{"name":"f","arguments":{"a":1}}'), ("observation", "7")]
    record = {"conversations": [{"from": a, "value": b} for a, b in steps], "tools": '[{"name": "f"}]'}
    (found,) = read([record])
    (call,) = found.messages[1]["tool_calls"]
    assert call["function"] == {"name": "f", "arguments": '{"a":1}'}
    assert found.messages[2] == {"role": "tool", "content": "7", "tool_call_id": call["id"]}
    assert found.tools == [{"type": "function", "function": {"name": "f"}}]


def test_anthropic_tool_results_and_reminders_are_not_turns():
    use = {"type": "tool_use", "id": "t1", "name": "f", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "7"}]}
    reminder = {"type": "text", "text": "<system-reminder>Be careful.</system-reminder>"}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Go"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, use]},
        {"role": "user", "content": [result, reminder]},
        {"role": "assistant", "content": "Seven"},
    ]
    with opened({"system": "Be brief.", "messages": messages}) as file:
        (found,) = file
        assert (file.turns, roles(found)) == (1, "system user assistant tool system assistant")
        assert file.notes["blocks of a model's reasoning were left out"] == 1


def test_a_chatgpt_export_follows_the_live_branch():
    def node(parent, role, text, **metadata):
        content = {"content_type": "text", "parts": [text]}
        return {
            "parent": parent,
            "message": {"author": {"role": role}, "content": content, "metadata": metadata},
        }

    mapping = {
        "root": {"message": None},
        "hidden": node("root", "user", "I like tea", is_visually_hidden_from_conversation=True),
        "old": node("hidden", "user", "Helo"),
        "new": node("hidden", "user", "Hello"),
        "reply": node("new", "assistant", "Hi"),
    }
    (found,) = read([{"id": "c", "mapping": mapping, "current_node": "reply"}])
    assert [m["content"] for m in found.messages] == ["I like tea", "Hello", "Hi"]
    assert found.turn_count == 1
    mapping["root"]["parent"] = "reply"
    with pytest.raises(InvalidRequest, match="loop"):
        read([{"mapping": mapping, "current_node": "reply"}])


def test_ids_are_unique_and_missing_ones_come_from_the_content():
    assert [c.id for c in read([{"id": name, "messages": CHAT} for name in ("a", "a", "a#2")])] == [
        *("a", "a#2", "a#2#2")
    ]
    first, second = read([CHAT, CHAT[:1]])
    assert [c.id for c in read([CHAT[:1], CHAT])] == [second.id, first.id]


def test_bad_records_are_named_by_line_and_can_be_skipped():
    lines = [
        '{"messages": [{"ro',
        LINE,
        '{"messages": [{"role": "wizard", "content": ""}]}',
        '{"a": NaN}',
        "7",
    ]
    with opened("\n".join(lines)) as file:
        with pytest.raises(
            InvalidRequest, match=r'(?s)4 bad records.*line 3: message 1 .*"wizard".*--skip-bad'
        ):
            file.check(skip_bad=False)
        file.check(skip_bad=True)
        assert [problem.place for problem in file.problems] == ["line 1", "line 3", "line 4", "line 5"]
        assert [conversation.id for conversation in file] == ["a"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "no conversations"),
        ("[]", "no conversations"),
        ("Dear diary", "not JSON"),
        (f"[\n{LINE},\n{LINE[:30]}", "line 3 is not valid JSON"),
        (f"[\n{LINE},\n{LINE}", "cut short"),
        ("[" * 100_000, "nested"),
        ("id,role,text\na,user,one, two\n", "line 2: it has 4 cells"),
        ('id,role,text\na,user,"one\na,bot,two\n', "line 2: its quotes"),
        ("id,role,text\n,user,one\n", "line 2: .* is empty"),
        ("id,role,text,text\na,user,one,two\n", "two columns"),
        ({"id": "..", "messages": CHAT}, "id cannot be used"),
        ({"id": "a", "messages": CHAT, "format": "turnlane/3"}, "newer Turnlane"),
    ],
    ids=range(12),
)
def test_a_file_that_cannot_be_used_says_why(data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(data)


def test_a_record_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD", 1000)
    large = json.dumps({"messages": [{"role": "user", "content": "x" * 300_000}]})
    with opened(f"{LINE}\n{large}\n{LINE}") as file:
        assert (file.conversations, file.problems[0].place) == (2, "line 2")
    with pytest.raises(InvalidRequest, match="over the limit"):
        read(f"[{large}]")


def test_values_that_straddle_reads_come_through_whole():
    records = [
        {"id": n, "messages": [{"role": "user", "content": "é\\" * n}], "n": n / 7} for n in range(600)
    ]
    found = read(json.dumps({"data": records}, indent=1))
    assert [(c.messages, c.metadata["n"]) for c in found] == [(r["messages"], r["n"]) for r in records]


def test_text_that_cannot_be_stored_is_replaced():
    assert read([{"role": "user", "content": "a\0\ud83d"}])[0].messages[0]["content"] == "a\ufffd\ufffd"


@pytest.mark.parametrize(
    "times",
    [
        ("2/1/2026 0:01", "1/31/2026 23:59"),
        ("02/01/2026 00:01", "01/01/2026 23:59"),
        ("01.02.2026 00:01", "31.01.2026 23:59"),
        ("1/2/26 1:00 PM", "1/2/26 12:59 PM"),
        ("2026/1/10 9:00:01", "2026/1/9 9:00:02"),
    ],
)
def test_a_newest_first_log_saved_by_a_spreadsheet_is_turned_around(times):
    late, early = times
    rows = f"a,{late},bot,2\na,{early},user,1\nb,{early},bot,4\nb,{early},user,3\n"
    found = read(f"id,time,role,text\n{rows}")
    assert [message["content"] for each in found for message in each.messages] == list("1234")


def test_times_that_cannot_be_read_are_noted():
    with opened("id,time,role,text\na,today,user,1\na,yesterday,bot,2\n") as file:
        assert any("could not be read" in note for note in file.notes)
