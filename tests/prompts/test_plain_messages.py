"""A message that needs no change skips most of the simplifier. That must make no difference to the prompt."""

import copy
import random

import pytest

from tests.engines.attempts import calling, model, result, user
from tests.support.model_server import ModelServer
from turnlane.engines.prompt.content import Simplifier
from turnlane.engines.prompt.fields import authorship_key
from turnlane.engines.prompt.plain import plain_prompt
from turnlane.engines.prompt.sequence import repair

CONTENTS = [
    "",
    " \n",
    [],
    [{"type": "text", "text": "Hi"}],
    [{"type": "image_url", "image_url": {"url": "a"}}],
]
FIELDS = [
    {"name": "Ann"},
    {"name": "a b"},
    {"refusal": "No."},
    {"reasoning_content": "Hm."},
    {"langgraph": {}},
]


def history(rng):
    """Messages that are mostly plain, with each kind of oddity now and then."""

    def mostly(usual, *odd):
        return usual if rng.random() < 0.85 else rng.choice(odd)

    def call():
        function = {
            "name": mostly("look", "shop.look", "n" * 65, ""),
            "arguments": mostly('{"at": 1}', "", "{}", "[]", '{"at', " "),
        }
        return {
            "id": mostly(f"call_{rng.randrange(12)}", "", "look:0", "i" * 41),
            **mostly({"type": "function"}, {}, {"type": "custom"}, {"index": 0}),
            "function": function | mostly({}, {"strict": True}),
        } | mostly({}, {"extra_content": {"signature": "s"}})

    def message(role, usual="Hello", **fields):
        odd = [{"content": each} for each in CONTENTS] + (
            [{}, {"content": None}] if role == "assistant" else []
        )
        return {"role": role, **mostly({"content": usual}, *odd), **fields} | mostly({}, *FIELDS)

    messages = []
    for _ in range(rng.randrange(1, 8)):
        if rng.random() < 0.5:
            messages.append(message(rng.choice(["user", "user", "assistant", "system"])))
            continue
        calls = [call() for _ in range(rng.randrange(4))]
        messages.append(message("assistant", rng.choice([None, "One moment."]), tool_calls=calls))
        answered = mostly(calls, calls[::-1], calls[1:], calls * 2)
        messages += [message("tool", tool_call_id=each["id"]) for each in answered]
    return messages


@pytest.mark.parametrize("engine", ["openai", "langgraph"])
def test_the_short_way_gives_the_same_prompt_as_the_long_one(monkeypatch, engine):
    rng, cases = random.Random(engine), []
    for _ in range(200):
        parts = (*repair(history(rng), history(rng)), repair(history(rng))[0])
        authors = {authorship_key(each): rng.random() < 0.5 for each in parts[0] if rng.random() < 0.7}
        cases.append((parts, authors.copy, frozenset(), {f"call_{rng.randrange(24)}"}))
    stored = copy.deepcopy([parts for parts, *_ in cases])

    short = [plain_prompt(engine, "Be brief.", *case) for case in cases]
    passed_on = {
        (each["role"], "tool_calls" in each)
        for prompt, (parts, *_) in zip(short, cases, strict=True)
        for each in prompt.history
        if any(each is given for given in parts[0])
    }
    assert passed_on >= {("assistant", True), ("tool", False)}

    monkeypatch.setattr(Simplifier, "_take_if_plain", lambda *_: False)
    for prompt, case in zip(short, cases, strict=True):
        assert prompt == plain_prompt(engine, "Be brief.", *case)
    assert [parts for parts, *_ in cases] == stored


def test_a_call_that_is_stored_with_no_content_field_is_sent_with_its_result():
    # This is what an SDK's message becomes with `model_dump(exclude_none=True)`.
    bare = {"role": "assistant", "tool_calls": calling("a")["tool_calls"]}
    with ModelServer() as server:
        model(server).run(history=[user("Look"), bare, result("a")])
    assert server.requests[0].messages[:3] == [user("Look"), calling("a"), result("a")]
