"""Any accepted file gives valid messages, and each text in it is either kept or counted in a note."""

import copy
import json
import random

import pytest

from tests.transcripts.files import opened
from tests.transcripts.histories import HISTORIES
from turnlane.core.errors import InvalidRequest
from turnlane.core.messages import message_problem

PARTS = {"text": str, "image_url": dict, "input_audio": dict, "file": dict}
KEYS = ["text", "content", "value", "message", "data", "parts", "body", "output", "result", "name", "id"]
KEYS += ["note", "extra", "refusal", "files", "input"]
TYPES = ["text", "thinking", "tool_call", "tool_result", "image", "document", "widget", "message"]
MARK = "zq7marker"


def places(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from places(item)


def addition(rng, text, depth=0):
    if depth == 2 or rng.random() < 0.4:
        return text
    inner = {rng.choice(KEYS): addition(rng, text, depth + 1)}
    tag = rng.choice([{}, {"type": rng.choice(TYPES)}, {"role": rng.choice(["user", "assistant", "tool"])}])
    return rng.choice([inner | tag, [inner | tag]])


def outcome(record):
    """The output and the notes, or None if the file is refused."""
    try:
        with opened(record) as file:
            file.check(skip_bad=False)
            found = list(file)
    except InvalidRequest:
        return None
    for conversation in found:
        check_valid(conversation.messages)
    return json.dumps([each.to_dict() for each in found]), file.notes


def check_valid(messages):
    called = set()
    for message in messages:
        assert message_problem(message) is None
        assert message.keys() <= {"role", "content", "name", "tool_calls", "tool_call_id"}
        assert message["content"] is not None or message["tool_calls"]
        for part in message["content"] if isinstance(message["content"], list) else ():
            assert part.keys() == {"type", part["type"]} and isinstance(
                part[part["type"]], PARTS[part["type"]]
            )
        called |= {call["id"] for call in message.get("tool_calls", ()) if call["function"]["name"]}
        assert message["role"] != "tool" or message["tool_call_id"] in called


def plain_file(rng):
    """A file that is read with no note, so that a note can only be about what is added to it."""
    call = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
    messages = rng.choice(
        [
            [
                {"role": "user", "content": "a"},
                {"role": "assistant", "content": [{"type": "text", "text": "b"}]},
            ],
            [{"role": "assistant", "content": [call]}, {"role": "tool", "content": [{"text": "c"}]}],
            [{"role": "assistant", "content": [call, {"type": "tool_result", "content": "c"}]}],
            [
                {"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]},
                {"role": "tool", "content": ""},
            ],
            [{"role": "model", "parts": [{"text": "a"}, {"functionCall": {"name": "f"}}]}],
            [{"type": "human", "data": {"content": ["a", {"type": "image", "url": "data:,"}]}}],
            [{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": ["a"]}]}],
            [{"from": "human", "text": ["a", {"text": "b"}], "attachments": [{"extracted_content": "c"}]}],
        ]
    )
    node = {"message": {"author": {"role": "user"}, "content": {"parts": ["a"]}}}
    record = rng.choice(
        [messages, {"messages": messages}, {"body": {"messages": messages}}, {"k": {"history": messages}}] * 3
        + [{"mapping": {"a": node}}]
    )
    return record if "k" in record else rng.choice([record, record, {"data": [record]}])


@pytest.mark.parametrize("seed", range(3))
def test_text_added_anywhere_is_kept_counted_or_refused(seed):
    rng, accepted = random.Random(seed), 0
    for _ in range(500):
        record = plain_file(rng)
        assert not outcome(record)[1]
        place = rng.choice(list(places(record)))
        if isinstance(place, list):
            place.insert(rng.randint(0, len(place)), addition(rng, MARK))
        else:
            place[rng.choice([key for key in KEYS if key not in place])] = addition(rng, MARK)
        if found := outcome(record):
            accepted += 1
            assert MARK in found[0] or any("left out" in note for note in found[1]), json.dumps(record)
    assert accepted > 250


@pytest.mark.parametrize("seed", range(3))
def test_a_changed_history_gives_valid_messages_or_is_refused(seed):
    rng, accepted = random.Random(seed), 0
    for _ in range(300):
        record = copy.deepcopy(rng.choice(list(HISTORIES.values()))[0])
        for place in rng.choices([place for place in places(record) if place], k=2):
            key = rng.choice(list(place) if isinstance(place, dict) else range(len(place)))
            place[key] = rng.choice(
                [None, 0, True, "", [], {}, [None], addition(rng, "x"), addition(rng, "y")]
            )
        accepted += outcome(record) is not None
    assert accepted > 50
