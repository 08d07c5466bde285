"""One trace for a turn, from the caller's span to the callback, against a collector on loopback."""

import json
import secrets

import pytest
from opentelemetry.sdk.trace import TracerProvider

from tests.support.api import FILES, Api, config, ok, path, scripted, unique
from tests.support.collector import Collector, tree
from tests.support.model_server import ModelServer, calls, fail, say
from tests.support.receiver import ALLOW_LOOPBACK, Receiver, answer
from tests.support.servers import free_port
from tests.support.waiting import wait_until
from turnlane.sdk import Client

SHOP = """
import threading
from opentelemetry import trace

def refund(order: str) -> str:
    return f"refunded {order} in span {trace.get_current_span().get_span_context().span_id:016x}"

def crash(order: str) -> str:
    raise ValueError(order)

def reply(turn):
    turn.step("outer", lambda: turn.step("inner", lambda: turn.text))
    own = threading.Thread(target=turn.step, args=("on a thread", lambda: 1))
    own.start()
    own.join()
    return "ok"
"""
SUBMIT = "POST /v1/sessions/{session_id}/turns"


@pytest.fixture(scope="module")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


def installation(make, server, env):
    shop = f"""
        [agents.shop]
        engine = "openai"
        model = "gpt-4o"
        base_url = "{server.url}"
        tools = ["shop:refund", "shop:crash"]
        [agents.stepping]
        engine = "python"
        target = "shop:reply"
    """
    agents = config(shop, scripted("hasty", timeout_seconds=0.3, max_attempts=1))
    return Api(make(agents, FILES | {"shop.py": SHOP}, env=env | ALLOW_LOOPBACK))


@pytest.fixture(scope="module")
def api(make_module_stack, server, collector):
    return installation(make_module_stack, server, collector.env)


def submit(api, session, text, flags="01", **body):
    trace, span = secrets.token_hex(16), secrets.token_hex(8)
    headers = {"traceparent": f"00-{trace}-{span}-{flags}"}
    turn = ok(api.http.post(path(session, "/turns"), json={"input": text, **body}, headers=headers))
    return turn, trace, span


def test_a_trace_runs_from_the_caller_through_attempts_and_steps_to_the_callback(api, server, collector):
    text = unique("private")
    tools = calls(("refund", {"order": text})), calls(("crash", {"order": text}))
    server.on(text, fail(503, text, {"Retry-After": "0"}), *tools, say(text))
    with Receiver() as receiver:
        receiver.script(answer(500))
        url = f"{receiver.url}/{text}"
        turn, trace, caller = submit(api, session := unique(), text, agent="shop", callback_url=url)
        spans = collector.trace_of(turn, 13)

    assert tree(spans) == [
        SUBMIT,
        "  wait",
        "  invoke_agent shop",
        "    chat gpt-4o",
        "  wait",
        "  invoke_agent shop",
        "    chat gpt-4o",
        "    execute_tool refund",
        "    chat gpt-4o",
        "    execute_tool crash",
        "    chat gpt-4o",
        "  callback",
        "  callback",
    ]
    assert ({span.trace for span in spans}, spans[0].parent) == ({trace}, caller)
    assert (spans[0].service, spans[1].service) == ("turnlane-web", "turnlane-worker")
    assert [place for place, span in enumerate(spans) if span.error] == [2, 3, 9, 11]
    assert spans[4].attributes["turnlane.waited_for"] == "retry"
    assert spans[5].attributes["gen_ai.conversation.id"] == session
    ended = api.get(turn)
    tokens = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans)
    assert tokens == ended["usage"]["input_tokens"] > 0
    assert spans[5].attributes["gen_ai.agent.version"] == ended["agent_version"]
    assert ended["output"][1]["content"].endswith(f"in span {spans[7].id}")
    assert receiver.requests[-1].headers["traceparent"].startswith(f"00-{trace}-{spans[-1].id}")
    assert not any(text.encode() in span.raw for span in spans)


def test_steps_nest_and_keep_their_trace_on_a_thread_of_the_agents_own(api, collector):
    spans = collector.trace_of(api.run(unique(), "hello", agent="stepping"), 6)
    assert tree(spans)[2:] == [
        "  invoke_agent stepping",
        "    step outer",
        "      step inner",
        "    step on a thread",
    ]


def test_the_client_passes_on_its_callers_span(api, collector):
    with TracerProvider().get_tracer("shop").start_as_current_span("checkout") as own:
        turn = Client(api.stack.url, api.stack.key).submit(unique(), "hello")
    request = collector.trace_of({"id": turn.id}, 3)[0]
    assert request.parent == f"{own.get_span_context().span_id:016x}"


def test_a_caller_that_does_not_sample_gets_no_spans(api, collector):
    _, trace, _ = submit(api, session := unique(), "one", flags="00")
    collector.trace_of(api.run(session, "two"), 3)
    assert trace not in {span.trace for span in collector.spans}


def test_a_malformed_traceparent_starts_a_new_trace(api, collector):
    response = api.http.post(path(unique(), "/turns"), json={"input": "a"}, headers={"traceparent": "00-zz"})
    assert collector.trace_of(ok(response), 3)[0].parent == ""


def test_a_merged_turn_links_to_the_traces_of_its_burst(api, collector):
    api.start(session := unique(), f"gate {session}")
    (_, first, _), (turn, _, _) = (submit(api, session, text, on_busy="merge") for text in "ab")
    api.open_gate(session)
    assert collector.trace_of(turn, 3)[2].links == [first]


def test_an_attempt_that_never_returns_still_ends_its_span(api, collector):
    assert collector.trace_of(api.run(unique(), "hang", agent="hasty"), 3)[2].error == "timeout"


def test_a_schedules_attempts_share_a_trace(api, collector):
    api.chat(session := unique(), "hello")
    ok(api.http.post(path(session, "/schedules"), json={"event": "x;retry 0@1;", "in_seconds": 0}))
    turn = wait_until(lambda: api.stack.sql("SELECT id FROM turns WHERE trigger = 'schedule'"))[0][0]
    spans = collector.trace_of({"id": turn}, 4)
    assert tree(spans) == ["wait", "  invoke_agent scripted", "  wait", "  invoke_agent scripted"]


@pytest.mark.slow
def test_text_is_sent_when_asked_for_and_a_stopping_process_sends_what_it_has(make_stack, server, collector):
    asked = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true", "OTEL_SERVICE_NAME": "shop"}
    api = installation(make_stack, server, collector.env | asked | {"OTEL_BSP_SCHEDULE_DELAY": 600_000})
    server.on(text := unique("order"), calls(("refund", {"order": text})), say("Done."))
    turn = api.run(unique(), text, agent="shop")
    for process in (api.stack.web, *api.stack.workers):
        process.stop()

    spans = collector.trace_of(turn, 6)
    agent, tool = spans[2].attributes, spans[4].attributes
    assert json.loads(agent["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": text}]}
    ]
    assert json.loads(agent["gen_ai.output.messages"])[-1]["parts"] == [{"type": "text", "content": "Done."}]
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"order": text}
    assert tool["gen_ai.tool.call.result"].startswith(f"refunded {text}")
    assert {span.service for span in spans} == {"shop"}


@pytest.mark.slow
def test_turns_run_with_no_collector_and_a_protocol_that_is_not_spoken_is_named(make_stack, server):
    api = installation(make_stack, server, {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}"})
    assert api.chat("s", "one") == "0: one"
    api.stack.workers[0].stop()
    assert api.stack.workers[0].exit_code == 0
    worker = api.stack.start_worker(env={"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    assert api.chat("s", "two") == "2: two"
    assert "must be http/protobuf" in worker.log()
