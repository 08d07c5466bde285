"""Whatever a file holds, reading it gives storable conversations or an error meant for the user."""

import copy
import io
import json
import random
from contextlib import suppress

import pytest

from turnlane.core.errors import InvalidRequest
from turnlane.core.messages import message_problem
from turnlane.transcripts.reading import ConversationFile

pytestmark = pytest.mark.slow


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
BLOCKS = [
    {"type": "tool_use", "id": "t", "name": "f", "input": {}},
    {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "7"}]},
    {"type": "image", "source": {"media_type": "image/png", "data": "AA=="}},
]
NODE = {"author": {"role": "user"}, "content": {"parts": ["Hi", {}]}, "metadata": {}, "recipient": "all"}
RECORDS = [
    {
        "id": 1,
        "tools": [CALL],
        "messages": [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": ""}],
    },
    {
        "conversations": [
            {"from": "function_call", "value": '{"name":"f"}'},
            {"from": "human", "value": "你好"},
        ]
    },
    {"system": "Be brief.", "messages": [{"role": "assistant", "content": BLOCKS}]},
    {"current_node": "b", "mapping": {"a": {"message": NODE}, "b": {"parent": "a", "message": NODE}}},
    {"question_id": 1, "turns": ["One", "Two"]},
    {"session_id": "s", "role": "user", "text": "Hi", "timestamp": "2025-01-01T00:00:00Z"},
    {
        "id": "a",
        "messages": [{"role": "user", "content": "Hi"}],
        "state": {},
        "scope": "",
        "format": "turnlane/1",
    },
]
LOG = b'Title\nid,role,text,time,tool_calls\na,user,"Hi, ""you""",1,\nb,bot,Yes,2,[]\na,tool,7,3,\n'
VALUES = [
    None,
    True,
    0,
    -1.5,
    10**400,
    "",
    "a",
    "user",
    "tool",
    "\0\ud800",
    [],
    [[]],
    [None],
    {},
    [{}],
    *RECORDS,
]
BYTES = [bytes([byte]) for byte in b"\"',;\t\r\n\0\xff\\[]{}:"] + [b"\xef\xbb\xbf", b"1e999", b"9" * 5000]


def mutated_value(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.12:
        return copy.deepcopy(rng.choice(VALUES))
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.12:
        del value[key]
    else:
        value[key] = mutated_value(value[key], rng)
    return value


def mutated_file(rng):
    records = [mutated_value(copy.deepcopy(record), rng) for record in rng.sample(RECORDS, 3)]
    texts = [
        "\n".join(map(json.dumps, records)),
        json.dumps(records, indent=1),
        json.dumps({"data": records}),
    ]
    data = bytearray(rng.choice([LOG, *(text.encode() for text in texts)]))
    for _ in range(rng.choice([0, 0, 1, 4])):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 40])] = rng.choice(BYTES)
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_the_readers_survive_damaged_files(seed):
    rng, survivors = random.Random(seed), 0
    for _ in range(1000):
        with suppress(InvalidRequest), ConversationFile(io.BytesIO(mutated_file(rng))) as file:
            for conversation in file:
                survivors += 1
                assert not any(map(message_problem, conversation.messages))
                json.dumps(conversation.to_dict(), ensure_ascii=False, allow_nan=False).encode()
    assert survivors > 300
