"""A text that the model server refuses, in the scope's memory or in the note on hidden calls."""

import json

import pytest

from tests.engines.attempts import Recorder, calling, exchanges, model, result, user
from tests.prompts.strict import Conversation
from tests.support.model_server import fail, say
from turnlane.core.step import SavedStep, StepStatus

FACTS = {"city": "Oslo", "pets": ["Rex", "Tom"], "size": 42}


def remembering(values):
    hooks = Recorder()
    hooks.read = lambda _kind: values
    return hooks


def refuse(server, *words):
    def answer(request):
        is_refused = all(word in json.dumps(request.messages) for word in words)
        return (fail(400, "Blocked by the filter.") if is_refused else say("ok"))(request)

    server.default = answer


@pytest.mark.parametrize(
    "refused",
    [
        {"motto": "taboo"},
        {"a taboo key": 1},
        {"pets": ["Rex", "taboo", "Tom"]},
        {"a": "taboo", "z": "taboo too"},
    ],
)
def test_only_the_refused_text_of_the_memory_is_left_out(server, refused):
    refuse(server, "taboo")
    chat = Conversation(model(server, memory=True), server, exchanges(2))
    for _ in range(2):
        assert chat.say("hi", hooks=remembering(FACTS | refused)).prompt_changes == ["memory_removed"]
        assert all(kept in chat.sent for kept in ("Oslo", "Rex", "Tom", "42", "q0", "a1"))
    assert len(chat.requests) == 1
    assert chat.say("hi", hooks=remembering(FACTS)).prompt_changes == []


def test_a_value_that_is_refused_only_with_its_key_goes_alone(server):
    refuse(server, "password", "hunter2")
    chat = Conversation(model(server, memory=True), server)
    chat.say("hi", hooks=remembering(FACTS | {"password": "hunter2"}))
    assert all(kept in chat.sent for kept in ("Oslo", "Rex", "42"))


def test_the_session_that_saved_the_refused_text_goes_on_too(server):
    refuse(server, "taboo")
    saved = [user("Note it."), calling("a", name="remember", arguments='{"value": "taboo"}'), result("a")]
    chat = Conversation(model(server, memory=True), server, exchanges(1) + saved)
    done = chat.say("hi", hooks=remembering(FACTS | {"motto": "taboo"}))
    assert done.prompt_changes == ["memory_removed", "message_removed"]
    assert "Oslo" in chat.sent and "q0" in chat.sent


def test_the_model_still_learns_of_a_hidden_call_whose_result_is_refused(server):
    refuse(server, "taboo")
    ids = {"id": "step_1", "key": "k.0", "turn_id": "turn_0", "root_id": "turn_0", "agent": "subject"}
    call = SavedStep(**ids, attempt=1, kind="tool", name="refund", started_at="2026-01-01T00:00:00Z")
    call.status, call.unknown_at = StepStatus.COMPLETED, call.started_at
    call.arguments, call.result = '{"order": "A17"}', "taboo"
    chat = Conversation(model(server, memory=True), server, exchanges(1))
    done = chat.say("hi", hooks=remembering(FACTS), hidden_calls=[call])
    assert done.prompt_changes == ["hidden_call_removed"]
    assert all(kept in chat.sent for kept in ("refund", "A17", "succeeded", "Oslo", "q0"))
