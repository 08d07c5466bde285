import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engines.attempts import Recorder, assistant, exchanges, model, system, user
from tests.support.model_server import ModelServer, Request, calls, delta, events, fail, hang, say

DONE = b"data: [DONE]\n\n"


@pytest.mark.parametrize("stream", [True, False])
def test_the_model_gets_the_session_and_its_reply_is_returned(server, monkeypatch, stream):
    monkeypatch.setenv("MODEL_KEY", "secret\n")
    server.script(say("你好", "\u2028there"))
    hooks = Recorder()
    params = {"temperature": 1, "seed": 1, "max_tokens": 5}
    done = model(server, api_key_env="MODEL_KEY", instructions="Be brief.", params=params, stream=stream).run(
        hooks=hooks, history=exchanges(1), params={"temperature": 0, "max_completion_tokens": 9}
    )
    [request] = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", "Bearer secret")
    assert request.body == {
        "model": "m",
        "messages": [system("Be brief."), *exchanges(1), user("hi")],
        **{"temperature": 0, "seed": 1, "max_completion_tokens": 9},
        **({"stream": True, "stream_options": {"include_usage": True}} if stream else {}),
    }
    assert done.output == [assistant("你好\u2028there")]
    assert hooks.pieces == (["你好", "\u2028there"] if stream else ["你好\u2028there"])
    assert [hooks.tokens(f"{side}_tokens") for side in ("input", "output", "total")] == [10, 5, 15]


def test_openais_key_is_not_sent_to_another_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    model(server).run()
    assert "Authorization" not in server.requests[0].headers


def test_the_dedalus_sdk_sends_mcp_servers_and_only_the_new_part_is_stored(server, monkeypatch):
    monkeypatch.setenv("DEDALUS_API_KEY", "secret")
    agent = model(
        server, "dedalus", instructions="Be brief.", mcp_servers=["acme/search"], params={"seed": 3}
    )
    hooks = Recorder()
    done = agent.run(history=[system("stored"), *exchanges(1)], hooks=hooks)
    [request] = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", "Bearer secret")
    assert request.messages == [system("Be brief.\n\nstored"), *exchanges(1), user("hi")]
    assert [request.body[name] for name in ("model", "mcp_servers", "seed")] == [["m"], ["acme/search"], 3]
    assert (done.output, hooks.tokens()) == ([assistant("echo: hi")], 15)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ([], "no finish_reason"),
        ([DONE], "no finish_reason"),
        ([Request.drop], "connection"),
        ([delta("error"), DONE], 'finish_reason "error"'),
        ([{"error": {"message": "GPU fell over"}}, delta("stop"), DONE], "GPU fell over"),
        ([b'event: error\ndata: {"message": "overloaded"}\n\n'], "overloaded"),
        ([b'error: {"message": "no slot"}\n\n'], "no slot"),
        ([b'data: {"choices": [{"del'], "not JSON"),
        ([{"choices": [7]}], "not a chat completion"),
    ],
)
def test_a_broken_stream_is_never_a_reply(server, ending, reason):
    server.script(events(delta(content="half a "), *ending))
    error = model(server).error()
    assert error.retryable
    assert reason in error.message


def test_a_stream_is_read_however_it_is_cut_into_pieces(server):
    wire = (
        ': ping\r\n\r\ndata:{"choices":[{"delta":\r\ndata: {"content":"李\\ud83d"},"finish_reason":"stop"}]}'
    )
    server.script(events(*(bytes([byte]) for byte in wire.encode())))
    assert model(server).run().output == [assistant("李\ufffd")]


def test_a_server_that_stays_open_after_done_does_not_hold_the_turn(server):
    server.script(events(delta("stop", content="hi"), DONE, hang(keep_alive=True)))
    assert model(server).run().output == [assistant("hi")]


def test_the_last_usage_is_kept_and_not_a_sum(server):
    usages = [{"choices": [], "usage": {"prompt_tokens": 4, "completion_tokens": n}} for n in (1, 2)]
    server.script(events(delta("stop", content="hi"), *usages, DONE))
    model(server).run(hooks=(hooks := Recorder()))
    assert [hooks.tokens(f"{side}_tokens") for side in ("input", "output", "total")] == [4, 2, 6]


def test_a_server_that_refuses_stream_options_is_asked_without(server):
    server.script(fail(422, {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra input"}]}))
    agent = model(server)
    assert agent.run().output == agent.run().output == [assistant("echo: hi")]
    assert ["stream_options" in request.body for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("step", "code", "retry", "reason"),
    [
        (fail(429, "slow down", {"Retry-After": 12}), "rate_limited", (True, 12), "slow down"),
        (fail(429, "too many tokens", {"Retry-After-Ms": 500}), "rate_limited", (True, 0.5), "too many"),
        (fail(502, b"<h1>Bad Gateway</h1>"), "provider_unavailable", (True, None), "Bad Gateway"),
        (fail(400, [{"error": {"message": "in an array"}}]), "provider_rejected", (False, None), "an array"),
        (fail(404, {"detail": "no such model"}), "provider_rejected", (False, None), "no such model"),
        (fail(401, "bad key hunter2"), "provider_unauthorized", (False, None), "bad key [key]"),
        (fail(200, "under 200"), "provider_unavailable", (True, None), "under 200"),
        (fail(200, b"<html>"), "invalid_provider_response", (True, None), "something that is not"),
        (fail(200, {"choices": []}), "incomplete_stream", (True, None), "cut off"),
        (say(), "empty_reply", (False, None), "no reply"),
        (calls(("a", {}), finish_reason="length"), "empty_reply", (False, None), "Raise max_tokens"),
        (Request.drop, "provider_unavailable", (True, None), "connection"),
    ],
)
def test_a_failure_carries_the_providers_reason(server, engine, monkeypatch, step, code, retry, reason):
    monkeypatch.setenv("MODEL_KEY", "hunter2")
    server.script(step)
    error = model(server, engine, api_key_env="MODEL_KEY").error()
    assert (error.code, (error.retryable, error.retry_after)) == (code, retry)
    assert reason in error.message
    assert len(server.requests) == 1


def test_a_server_that_is_down_is_tried_again():
    with ModelServer() as gone:
        agent = model(gone)
    assert agent.error().retryable


def test_a_reply_that_reached_its_token_limit_says_so(server, engine):
    server.script(say("so far", finish_reason="length"))
    done = model(server, engine).run()
    assert (done.output, done.incomplete) == ([assistant("so far")], "length")


def test_a_refusal_is_the_reply(server, engine):
    server.script(fail(200, {"choices": [{"message": {"content": None, "refusal": "No."}}]}))
    assert model(server, engine).run().output == [assistant("No.") | {"refusal": "No."}]


def test_a_providers_own_fields_are_sent_back_and_calls_need_no_index(server):
    def double(n: int):
        return n * 2

    signed = {"id": "a", "function": {"name": "double", "arguments": '{"n"'}, "extra_content": {"sig": "x"}}
    pieces = [
        signed,
        {"function": {"arguments": ":1}"}},
        {"function": {"name": "double", "arguments": {"n": 2}}},
    ]
    thoughts = [delta(reasoning_content=text) for text in ("let me ", "think")]
    server.script(events(*thoughts, *(delta(tool_calls=[piece]) for piece in pieces), delta("stop")))
    model(server, tools=[double]).run()
    _, asked, first, second = server.requests[1].messages
    assert asked["reasoning_content"] == "let me think"
    assert asked["tool_calls"][0]["extra_content"] == {"sig": "x"}
    assert [call["id"] for call in asked["tool_calls"]] == [first["tool_call_id"], second["tool_call_id"]]
    assert (first["content"], second["content"]) == ("2", "4")


@pytest.mark.parametrize("keep_alive", [False, True])
def test_a_cancel_closes_the_connection_even_one_that_was_kept_open(server, engine, keep_alive):
    server.script(say("first"), hang(keep_alive))
    agent = model(server, engine)
    agent.run()
    agent.cancelled_after(lambda: server.wait_for_requests(2))
    assert server.requests[1].closed.wait(30)
    assert agent.run().output == [assistant("echo: hi")]


def test_a_late_cancel_does_not_cut_the_next_turn_on_that_connection(server):
    agent, earlier, go_on = model(server, stream=False), Recorder(), threading.Event()
    agent.run(hooks=earlier)
    server.script(say(go_on, "whole"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent.run)
        first, second = server.wait_for_requests(2)
        earlier.cancel()
        go_on.set()
        assert running.result().output == [assistant("whole")]
    assert first.client_port == second.client_port


@pytest.mark.slow
def test_no_pool_limits_how_many_requests_are_open(server, engine):
    together = threading.Barrier(150, timeout=60)
    server.default = lambda request: (together.wait(), say(request.text)(request))
    agent, texts = model(server, engine), [str(n) for n in range(150)]
    with ThreadPoolExecutor(150) as pool:
        assert [done.output[0]["content"] for done in pool.map(agent.run, texts)] == texts
