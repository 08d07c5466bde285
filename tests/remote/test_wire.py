"""The engine against scripted AG-UI events, both good and broken."""

import json
from itertools import count

import pytest

from tests.support.model_server import ModelServer, events, fail, hang
from tests.support.servers import free_port
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME
from turnlane.sdk import AgentHarness, TurnFailed

IDS = {"threadId": "t", "runId": "r"}
STARTED, FINISHED = {"type": "RUN_STARTED", **IDS}, {"type": "RUN_FINISHED", **IDS}
_numbers = count()


def text(words):
    return {"type": "TEXT_MESSAGE_CHUNK", "messageId": f"m{next(_numbers)}", "delta": words}


def own_call(call_id="c1", name="refund"):
    return [
        {"type": "TOOL_CALL_START", "toolCallId": call_id, "toolCallName": name},
        {"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": '{"order": "7"}'},
        {"type": "TOOL_CALL_END", "toolCallId": call_id},
    ]


def result(call_id="c1"):
    return {
        "type": "TOOL_CALL_RESULT",
        "messageId": f"of-{call_id}",
        "toolCallId": call_id,
        "content": "paid",
    }


def run(*items, **ending):
    return events(STARTED, *items, FINISHED | ending)


def asking(**interrupt):
    return {"outcome": {"type": "interrupt", "interrupts": [{"id": "i1", **interrupt}]}}


def cut(request):
    request.drop()


def endless(request):
    while True:
        request.send(b": " + b"x" * 2**20 + b"\n\n")


def said(request):
    return [(each["role"], each.get("content")) for each in request.messages]


@pytest.fixture
def remote():
    with ModelServer(default=lambda request: run(text("Hello."))(request)) as running:
        yield running


@pytest.fixture
def make(remote, tmp_path):
    def harness(settings="", url=remote.url, **options):
        (tmp_path / "turnlane.toml").write_text(f'[agents.far]\nengine = "ag-ui"\nurl = "{url}"\n{settings}')
        return AgentHarness("far", config=tmp_path / "turnlane.toml", **options)

    return harness


def test_a_run_names_its_turn_and_has_the_token(make, remote, monkeypatch):
    monkeypatch.setenv("FAR_TOKEN", "far-secret")
    for scope in ("ana", "ana", "bo"):
        harness = make('token_env = "FAR_TOKEN"', scope=scope)
        harness.set_secrets("s", {"bank": "b-1"})
        harness.chat("s", "hi", metadata={"plan": "gold"})
    first, same, other = (request.body for request in remote.requests)
    assert first["threadId"] == same["threadId"] != other["threadId"]
    about = first["forwardedProps"]["turnlane"]
    assert about.keys() == {
        "id",
        "root_id",
        "session_id",
        "tenant",
        "scope",
        "metadata",
        "is_replay",
        "secrets",
    }
    assert (about["scope"], about["metadata"]["plan"], about["secrets"]) == ("ana", "gold", {"bank": "b-1"})
    assert remote.requests[0].headers["Authorization"] == "Bearer far-secret"


def test_its_state_and_its_own_view_of_the_messages_last(make, remote):
    redacted = [
        {"id": "u", "role": "user", "content": "[card]"},
        {"id": "a", "role": "assistant", "content": "Ok."},
    ]
    remote.script(
        run(
            {"type": "STATE_SNAPSHOT", "snapshot": {"basket": ["bell"]}},
            {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/basket/-", "value": "lamp"}]},
            {"type": "A_LATER_KIND"},
            {"type": "MESSAGES_SNAPSHOT", "messages": redacted},
        )
    )
    harness = make()
    assert (harness.chat("s", "4111 1111"), harness.chat("s", "More.")) == ("Ok.", "Hello.")
    assert (
        remote.requests[1].body["state"]
        == harness.store.get_or_create("s").state
        == {"basket": ["bell", "lamp"]}
    )
    assert said(remote.requests[1]) == [("user", "[card]"), ("assistant", "Ok."), ("user", "More.")]


def test_an_interrupt_is_a_question_and_the_next_message_resumes_it(make, remote):
    remote.script(run(**asking(reason="input_required", message="Which order?")))
    harness = make()
    assert (harness.chat("s", "Refund it."), harness.question("s").value) == ("Which order?", "Which order?")
    assert (harness.chat("s", "A7"), harness.question("s")) == ("Hello.", None)
    assert remote.requests[1].body["resume"] == [{"interruptId": "i1", "status": "resolved", "payload": "A7"}]


def test_a_result_may_be_typed(make, remote):
    remote.script(run(result={"euros": 5}))
    assert json.loads(make().chat("s", "How much?")) == {"euros": 5}


def test_a_cut_run_gets_its_finished_call_and_its_state_back_and_the_other_is_unknown(make, remote):
    state = {"type": "STATE_SNAPSHOT", "snapshot": {"paid": True}}
    remote.script(events(STARTED, *own_call(), result(), state, *own_call("c2", "wire"), cut))
    assert make().chat("s", "Refund it.") == "Hello."
    again = remote.requests[1]
    assert [content for role, content in said(again) if role == "tool"] == ["paid", UNKNOWN_OUTCOME]
    assert again.body["state"] == {"paid": True}


def test_an_approval_rule_that_the_remote_agent_passes_by_fails_the_turn(make, remote):
    remote.script(run(*own_call(), result(), text("Paid.")))
    with pytest.raises(TurnFailed) as failed:
        make('tool_rules.refund.approval = "staff"').chat("s", "Refund it.")
    assert failed.value.code == "approval_bypassed"


BROKEN = {
    "refuses": (fail(401), "remote_rejected", "answered 401"),
    "busy": (fail(503), "remote_unavailable", "answered 503"),
    "slow": (hang(keep_alive=True), "timeout", ""),
    "cut": (events(STARTED, text("Hel"), cut), "remote_unavailable", "connection"),
    "unfinished": (events(STARTED, text("Hel")), "remote_unavailable", "before RUN_FINISHED"),
    "a page": (lambda request: request.respond(200, b"<html>"), "remote_unavailable", "no AG-UI events"),
    "reports": (events({"type": "RUN_ERROR", "message": "No model."}), "remote_error", "No model."),
    "not json": (events(STARTED, b"data: {\n\n"), "invalid_remote_response", "not an AG-UI event"),
    "bad event": (run({"type": "TEXT_MESSAGE_CONTENT"}), "invalid_remote_response", "not valid"),
    "no start": (events(text("Hi."), FINISHED), "invalid_remote_response", "out of order"),
    "stray text": (
        run({"type": "TEXT_MESSAGE_CONTENT", "messageId": "x", "delta": "a"}),
        "invalid_remote_response",
        "out of order",
    ),
    "stray result": (run(result()), "invalid_remote_response", "out of order"),
    "open call": (run(own_call()[0]), "invalid_remote_response", "out of order"),
    "bad delta": (
        run({"type": "STATE_DELTA", "delta": [{"op": "remove", "path": "/none"}]}),
        "invalid_remote_response",
        "STATE_DELTA",
    ),
    "endless": (events(STARTED, endless), "invalid_remote_response", "64 MiB"),
    "silent": (run(), "empty_reply", ""),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_remote_agent_fails_only_that_turn(make, remote, fault):
    step, code, words = BROKEN[fault]
    remote.on("Hi.", *[step] * 5)
    harness = make(f"max_attempts = 1\ntimeout_seconds = {0.3 if fault == 'slow' else 60}")
    with pytest.raises(TurnFailed) as failed:
        harness.chat("s", "Hi.")
    assert (failed.value.code, words in failed.value.message) == (code, True), failed.value.message
    assert make().chat("s", "Again.") == "Hello."


def test_one_that_is_down_is_named(make):
    with pytest.raises(TurnFailed, match=f"127.0.0.1:{(port := free_port())}") as failed:
        make("max_attempts = 1", url=f"http://127.0.0.1:{port}/").chat("s", "Hi.")
    assert failed.value.code == "remote_unavailable"


def test_one_that_only_calls_tools_is_stopped(make, remote):
    remote.default = lambda request: run(*own_call(f"c{next(_numbers)}", "forget"))(request)
    with pytest.raises(TurnFailed) as failed:
        make("max_steps = 3\nmemory = true", scope="ana").chat("s", "Hi.")
    assert (failed.value.code, len(remote.requests)) == ("max_steps_exceeded", 3)


def test_a_call_after_an_empty_snapshot_is_still_seen(make, remote):
    remote.script(events(STARTED, {"type": "MESSAGES_SNAPSHOT", "messages": []}, *own_call(), cut))
    assert make().chat("s", "Refund it.") == "Hello."
    assert said(remote.requests[1])[-1] == ("tool", UNKNOWN_OUTCOME)
